"""Declares a setting once: its flag, YAML key, help text and checks come from one field."""

import contextlib
import dataclasses
import functools
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from zoo.core.encoding import encoding_of, text_encoding
from zoo.core.errors import InputError, unknown, within
from zoo.core.files import PathLike, local, require_known

Json = dict[str, Any]  # An object as JSON or YAML holds it.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]  # For checking stored JSON.
_S = TypeVar("_S", bound="Settings")
_PLACES = ("model_dir", "output", "publish", "init_checkpoint", "baseline", "model")


def setting(
    default: Any,
    help: str,
    *,
    choices: Sequence[str] = (),
    minimum: float | None = None,
    below: float | None = None,
) -> Any:
    """A field of a settings dataclass, which is a flag, a YAML key and an argument at once.

    Args:
        default: Its value unless it is given.
        help: Its text in `--help`.
        choices: The only values that it may have.
        minimum: Its least value. In a tuple, the bounds hold for each item.
        below: What it must stay below.

    Example:
        units: tuple[int, ...] = zoo.setting((64, 32), "The shared layers.", minimum=1)
    """
    metadata = {"help": help, "choices": tuple(choices), "minimum": minimum, "below": below}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts and checks its fields, whether they come from Python, YAML or flag text."""

    def __post_init__(self) -> None:
        for name, value in self.check_each(vars(self)).items():
            object.__setattr__(self, name, value)

    @classmethod
    def check_each(cls, values: Mapping[str, Any]) -> Json:
        """Those of `values` that are fields, each converted and checked by itself."""
        converted = {}
        for field in dataclasses.fields(cls):
            if field.name in values:
                with within(field.name):
                    value = _convert(values[field.name], field_types(cls)[field.name])
                    _check(value, field.metadata)
                    if field.name in _PLACES and isinstance(value, str):
                        require_known(value)
                converted[field.name] = value
        return converted

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def unused_names(cls) -> set[str]:
        """Those that it inherits and refuses, and that `--help` leaves out."""
        return set()

    @classmethod
    def from_dict(cls: type[_S], values: Mapping[str, Any]) -> _S:
        for name in values:
            if name not in cls.names():
                raise unknown("setting", name, cls.names())
        return cls(**values)

    @classmethod
    def pick(cls: type[_S], values: Mapping[str, Any]) -> _S:
        """Like `from_dict`, passing over the names that belong to other settings."""
        return cls(**{name: values[name] for name in cls.names() if name in values})

    def to_dict(self, *, defaults: bool = True) -> Json:
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            field.name: list(value) if isinstance(value, tuple) else value
            for field, value in values.items()
            if defaults or value != field.default
        }

    def as_arguments(self) -> str:
        """Those that are not at their defaults, as a call would spell them."""
        given = Settings.to_dict(self, defaults=False)
        return ", ".join(f"{name}={value!r}" for name, value in given.items())


field_types: Callable[[type], Json] = functools.cache(typing.get_type_hints)


_WANTED = {bool: "true or false", str: "text", int: "a whole number", float: "a number"}


def _convert(value: Any, kind: Any) -> Any:
    """Not by msgspec, which refuses `.5`, `1,2` for a tuple, NumPy's numbers and paths."""
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        if value is None and type(None) in typing.get_args(kind):
            return None
        *options, last = [option for option in typing.get_args(kind) if option is not type(None)]
        for option in options:
            with contextlib.suppress(InputError):
                return _convert(value, option)
        return _convert(value, last)
    if typing.get_origin(kind) is tuple:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        items = value if hasattr(value, "__iter__") else [value]
        return tuple(_convert(item, typing.get_args(kind)[0]) for item in items)
    if kind not in _WANTED and isinstance(value, typing.get_origin(kind) or kind):
        return value
    if kind is bool and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    is_scalar = isinstance(value, numbers.Real | str | os.PathLike) and not isinstance(value, bool)
    if kind in (str, int, float) and is_scalar:
        with contextlib.suppress(ValueError):
            if kind is str or math.isfinite(kind(str(value))):
                return kind(str(value))
    raise InputError(f"expected {_WANTED.get(kind, kind.__name__)}, got {value!r}")


def _check(value: Any, rules: Mapping[str, Any]) -> None:
    for item in value if isinstance(value, tuple) else [] if value is None else [value]:
        if rules.get("choices") and item not in rules["choices"]:
            raise unknown("choice", item, rules["choices"])
        if rules.get("minimum") is not None and item < rules["minimum"]:
            raise InputError(f"must be at least {rules['minimum']}, got {item}")
        if rules.get("below") is not None and item >= rules["below"]:
            raise InputError(f"must be below {rules['below']}, got {item}")


CONFIG_VERSION = 2
ID_RULE = 2  # The newest; see ops/ids.py. Version 1 of configs and schemas knew only rule 1.


_MAX_CONFIG_BYTES, _MAX_DEPTH, _MAX_VALUES = 8 << 20, 32, 2_000_000


class _StrictLoader(yaml.SafeLoader):
    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)
        self._depth, self._values, self._sizes = 0, 0, dict[int, int]()

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias counts as all that it stands for, which a few lines can make enormous."""
        mark, before = self.peek_event().start_mark, self._values
        is_alias, self._depth = self.check_event(yaml.AliasEvent), self._depth + 1
        if self._depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"it nests over {_MAX_DEPTH} deep", problem_mark=mark
            )
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values += self._sizes.get(id(node), _MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > _MAX_VALUES:
            raise yaml.MarkedYAMLError(
                problem=f"there are over {_MAX_VALUES:,} values", problem_mark=mark
            )
        return node

    def construct_text(self, node: Any) -> str:
        return node.value

    def construct_integer(self, node: Any) -> int | str:
        """YAML would make 8 of 010, and 750 of 12:30."""
        return (
            node.value
            if re.match(r"[-+]?0\d|.*:|.{40}", node.value)
            else self.construct_yaml_int(node)
        )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _StrictLoader.construct_integer)
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", _StrictLoader.construct_text)


def _config_text(path: PathLike) -> str:
    with local(path).open("rb") as stream:
        text = stream.read(_MAX_CONFIG_BYTES + 1)
    if len(text) > _MAX_CONFIG_BYTES:
        raise InputError(f"{path}: a config may have at most {_MAX_CONFIG_BYTES >> 20} MiB")
    with text_encoding(None):
        return text.decode(encoding_of(text))


def read_config(path: PathLike, newest: int = CONFIG_VERSION) -> Json:
    """The keys of a YAML file, less its `version`, which may be left out."""
    try:
        config = yaml.load(_config_text(path), _StrictLoader) or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(f"{path}: not a YAML file in UTF-8 or UTF-16") from None
    if not isinstance(config, dict):
        raise InputError(f"{path}: expected lines of the form `name: value`")
    check_version(path, version := config.pop("version", newest), newest)
    if isinstance(config.get("schema"), dict):
        config["schema"].setdefault("id_rule", 1 if str(version) == "1" else ID_RULE)
    return config


def check_version(path: PathLike, found: object, newest: int) -> None:
    if str(found) not in map(str, range(1, newest + 1)):
        raise InputError(
            f"{path} has format version {found!r}, and this sparse-zoo reads versions up to "
            f"{newest}; upgrade it"
        )
