"""What users see when something is wrong."""

import difflib
import itertools
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from zoo.core.scratch import with_urls


class InputError(ValueError):
    """A mistake in data, settings or usage. The message says where, why and what to do."""

    def __str__(self) -> str:
        return with_urls(super().__str__())


class DamagedError(InputError):
    """A file of ours is not as it was written."""


class Stopped(KeyboardInterrupt):
    """By the signal whose number is the first argument."""


class TrainingError(RuntimeError):
    """Training cannot go on, as when the loss is no longer a number."""


class NotLearningWarning(UserWarning):
    """Training runs, but its result is unlikely to be of use."""


class InstallError(ImportError):
    """The installed packages do not fit together."""


def unknown(
    what: str, name: object, known: Iterable[str], taken: Container[str] = ()
) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is not `taken`."""
    by_lower_case = {option.lower(): option for option in known}
    free = [lower for lower, option in by_lower_case.items() if option not in taken]
    nearest = difflib.get_close_matches(str(name).lower(), free, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"no {what} {name!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"no {what} {name!r}; there are: {listed(by_lower_case.values())}")


def listed(names: Iterable[str], most: int = 12) -> str:
    """For a message."""
    quoted = [repr(name[-80:]) for name in itertools.islice(names, most + 1)]
    return ", ".join(quoted[:most] + ["..."] * (len(quoted) > most)) or "none"


@contextmanager
def within(place: object) -> Iterator[None]:
    """Puts a file or column in front of the InputErrors raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def as_first_raised() -> Iterator[None]:
    """Keras raises a layer's error again, inside a page about the call's arguments."""
    try:
        yield
    except InputError as error:
        first: BaseException = error
        while "when calling layer" in str(first) and isinstance(first.__context__, InputError):
            first = first.__context__
        raise first from None
