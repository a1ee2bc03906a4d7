"""How often a token is trained on, and how often it is drawn as a negative."""

import math
import warnings

import numpy as np

from zoo.core.errors import InputError, NotLearningWarning
from zoo.data.rated_lines import cell_lines, is_header, number_in
from zoo.solvers.settings import SkipGramSettings
from zoo.vectors.lexicon import Lexicon, spelled_ids

_LEAST_KEPT = 0.01
_MOST_NOISE = 0.9


class Sampling:
    """Arrays by token. With typed negatives, each type is a distribution of its own."""

    def __init__(self, lexicon: Lexicon, settings: SkipGramSettings) -> None:
        self.keep = _keep_chances(lexicon.counts, settings.subsample)
        self.types = _types(lexicon) if settings.typed_negatives else np.zeros(len(lexicon), "i4")
        kept = lexicon.counts * self.keep
        self.frequency = self._within_types(kept)
        self.type_shares = (np.bincount(self.types, kept) / kept.sum())[self.types]
        self.noise = self._within_types(_noise_weights(lexicon, settings))
        if not np.isfinite(self.noise).all():
            raise InputError("every token of a type has a noise weight of 0; give some a weight")
        _check_noise(self.noise, self.types, lexicon, settings)

    def _within_types(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return weights / np.bincount(self.types, weights)[self.types]

    def alias_inputs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.argsort(self.types, kind="stable").astype(np.int32)
        return np.r_[0, np.cumsum(np.bincount(self.types))], order, self.noise[order]

    def log_expected(self, negatives: int) -> np.ndarray:
        """NCE's log Q correction."""
        return np.log(np.maximum(negatives * self.noise, 1e-30)).astype(np.float32)


def _keep_chances(counts: np.ndarray, subsample: float) -> np.ndarray:
    """As in word2vec's code."""
    if not subsample:
        return np.ones(len(counts), np.float32)
    rarity = subsample * counts.sum() / counts
    keep = np.minimum(np.sqrt(rarity) + rarity, 1).astype(np.float32)
    if (kept := keep @ counts / counts.sum()) < _LEAST_KEPT:
        raise InputError(
            f"--subsample={subsample:g} would keep {kept:.2%} of the text; raise it, or use 0"
        )
    return keep


def _types(lexicon: Lexicon) -> np.ndarray:
    types = lexicon.types
    if "" in types.categories:
        token = lexicon.tokens[np.argmax(types == "")].decode()
        raise InputError(f"--typed_negatives needs tokens like `type:id`, and got {token[:40]!r}")
    return types.codes.astype(np.int32)


def _noise_weights(lexicon: Lexicon, settings: SkipGramSettings) -> np.ndarray:
    if settings.noise_file:
        return _read_weights(settings.noise_file, lexicon, settings.lowercase)
    if settings.noise == "log_uniform":
        return np.log1p(1 / np.arange(1, len(lexicon) + 1))
    power = settings.noise_power if settings.noise == "unigram" else 0
    return (lexicon.counts / lexicon.counts[0]) ** power


def _read_weights(path: str, lexicon: Lexicon, lowercase: bool) -> np.ndarray:
    tokens, weights = [], []
    for at, (number, cells) in enumerate(cell_lines(path)):
        if not at and is_header(path, number, cells):
            continue
        weight = number_in(cells[-1])
        if len(cells) < 2 or weight is None or not 0 <= weight < math.inf:
            raise InputError(f"{path}, line {number}: expected a token and a weight of 0 or more")
        tokens.append(" ".join(cells[:-1]).encode())
        weights.append(weight)
    places = lexicon.find(spelled_ids(tokens, lowercase)[1])
    if not (places >= 0).any():
        raise InputError(
            f"{path} has none of the corpus's tokens, which look like "
            f"{lexicon.tokens[0].decode()[:40]!r}"
        )
    return np.bincount(places[places >= 0], np.array(weights)[places >= 0], len(lexicon))


def _check_noise(
    noise: np.ndarray, types: np.ndarray, lexicon: Lexicon, settings: SkipGramSettings
) -> None:
    if (absent := noise == 0).any():
        message = (
            f"{absent.sum():,} of the {len(noise):,} tokens, such as "
            f"{lexicon.tokens[np.argmax(absent)].decode()[:40]!r}, have no weight in the noise. "
            "Nothing ever tells against such a token; give each one a weight above 0"
        )
        if settings.loss == "nce" or absent.mean() > 0.5:
            raise InputError(message)
        warnings.warn(message, NotLearningWarning, stacklevel=2)
    if (heavy := (noise > _MOST_NOISE) & (np.bincount(types)[types] > 2)).any():
        warnings.warn(
            f"{noise[heavy][0]:.0%} of the negatives will be the one token "
            f"{lexicon.tokens[np.argmax(heavy)].decode()[:40]!r}; flatten the noise",
            NotLearningWarning,
            stacklevel=2,
        )
