"""The settings of each kind of solver. Nothing here loads TensorFlow."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from zoo.core.errors import InputError, within
from zoo.core.settings import Json, Settings, setting
from zoo.data.limits import RowLimits
from zoo.embedding.optimizers import SCHEDULE_HELP, SLOTS, RowOptimizer, parse_schedule
from zoo.tasks.settings import RegressionSettings, TaskSettings

_OPTIMIZERS = list(SLOTS)
_DENSE_RATES = dict(zip(SLOTS, [0.1, 0.02, 0.05, 0.001, 0.001, 0.05], strict=True))
# Rows get the gradient of the summed loss, so plain SGD needs a far smaller rate than above.
_ROW_RATES = {
    "sgd": 0.002,
    "momentum": 0.0005,
    "adagrad": 0.02,
    "rmsprop": 0.002,
    "adam": 0.002,
    "ftrl": 0.05,
}
ONLINE_RATES = {"ftrl": 0.08, "adagrad": 0.05, "adam": 0.002}
QUASI_NEWTON = ("lbfgs", "owlqn")
_PENALTIES = {"ftrl": (0.0, 20.0), "lbfgs": (0.0, 1.0), "owlqn": (1.0, 0.0)}
FIRST_DEFAULTS = {"defaults_version": 1, "own_embed_size": 0}  # What stored runs had before these.
# Adagrad's rate for the embeddings of a sample of 40 ids. Each moves the logit, so fewer go faster.
_RATE_AT_40, _RATE_POWER, _ACCUMULATOR, _FORGET = 0.012, -0.3, 0.01, 2000.0
_RETRIEVAL_RATE_FACTOR = 5
_BY_OPTIMIZER = "The default depends on the optimizer."


@dataclass(frozen=True, kw_only=True)
class StoreSettings(Settings):
    store: str | None = setting(
        None,
        "Where the rows live; by default in TFRA's tables, if it is installed.",
        choices=["tfra", "flat"],
    )


@dataclass(frozen=True)
class CommonSettings(StoreSettings):
    """What every model has."""

    commands: ClassVar[tuple[str, ...]] = ("train", "eval", "predict", "export")
    fixed_names: ClassVar[tuple[str, ...]] = ()  # A checkpoint's network stands in for them.
    stored_names: ClassVar[dict[str, str]] = {}  # Other names that checkpoints may have for them.

    seed: int = setting(0, "Seeds the weights, the shuffling and dropout.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed >= 2**32:
            raise InputError(f"seed: must be below 2^32, got {self.seed}")

    @classmethod
    def from_stored(cls, values: Mapping[str, object]) -> Json:
        return {cls.stored_names.get(name, name): value for name, value in values.items()}

    @classmethod
    def from_checkpoint(cls, values: Mapping[str, object]) -> Json:
        """It has all the settings of its time. One that it lacks is as it was then."""
        first = {name: one for name, one in FIRST_DEFAULTS.items() if name in cls.names()}
        return first | cls.from_stored(values)

    def older_defaults(self, stored: Mapping[str, object]) -> Json:
        """The settings to change, for a model to go on as a checkpoint's was trained."""
        return {}


@dataclass(frozen=True)
class CoreSettings(TaskSettings, RowLimits, CommonSettings):
    """What every model of labelled samples has."""

    commands: ClassVar[tuple[str, ...]] = (*CommonSettings.commands, "tune", "importance")

    compress: bool = setting(
        True, "Train on shared tables where that is faster; false treats all samples as flat."
    )
    expected_rows: int = setting(
        0,
        "Distinct ids to make room for; by default estimated from the data. Tables grow past it.",
        minimum=0,
    )
    negative_rate: float = setting(
        1.0, "The share of the negatives that the training data kept; scores are corrected for it."
    )
    _: KW_ONLY
    admit_memory_mb: int = setting(
        32, "For admit_count's filter; each MiB remembers about 100,000 ids.", minimum=1
    )
    time: str | None = setting(None, "The column of the event time, for expire_time.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.negative_rate <= 1:
            raise InputError(
                f"negative_rate: must be above 0 and at most 1, got {self.negative_rate}"
            )


@dataclass(frozen=True)
class ModelSettings(RegressionSettings, CoreSettings):
    """The settings of any model of embeddings. `zoo deepctr train --help` describes each.

    For settings of its own, a model has a subclass of this as its `Settings`.

    Example:
        class Mine(zoo.Model):
            @dataclass(frozen=True)
            class Settings(zoo.ModelSettings):
                units: int = zoo.setting(64, "The hidden layer's width.", minimum=1)
    """

    rate_factor: ClassVar[float] = 1  # On the default learning rates.
    has_adaptive_defaults: ClassVar[bool] = True  # They are made for samples of id features.

    embed_size: int = setting(16, "Width of the embeddings.", minimum=1)
    init_scale: float = setting(0.01, "New embeddings are uniform within ± this.", minimum=0)

    optimizer: str = setting("adam", "For the dense weights.", choices=_OPTIMIZERS)
    learning_rate: float | None = setting(
        None, f"For the dense weights. {_BY_OPTIMIZER}", minimum=0
    )
    schedule: str = setting("", f"Of the dense learning rate, {SCHEDULE_HELP}")

    sparse_optimizer: str = setting("adagrad", "For the embeddings.", choices=_OPTIMIZERS)
    sparse_learning_rate: float | None = setting(
        None, f"For the embeddings. {_BY_OPTIMIZER}", minimum=0
    )
    sparse_schedule: str = setting("", "Like --schedule, for the embeddings and wide weights.")
    l2: float = setting(0.0, "L2 on the embeddings that a step touches.", minimum=0)

    mba: float = setting(0.0, "Mini-batch-aware L2: this over the id's count so far.", minimum=0)

    wide_optimizer: str = setting("adagrad", "For the wide weights.", choices=_OPTIMIZERS)
    wide_learning_rate: float | None = setting(
        None, f"For the wide weights. {_BY_OPTIMIZER}", minimum=0
    )
    wide_l1: float = setting(0.0, "L1 on the wide weights; needs ftrl.", minimum=0)
    wide_l2: float = setting(0.0, "L2 on the wide weights that a step touches.", minimum=0)

    _: KW_ONLY
    initial_accumulator: float | None = setting(
        None, "Of the embeddings' adagrad or ftrl: 0.1, or 0.01 at the default rate.", minimum=0
    )
    forget: float | None = setting(
        None,
        "Before each later epoch, the row of an id seen n times shrinks to n / (n + this); 2000.",
        minimum=0,
    )
    defaults_version: int = setting(
        3,
        "For older defaults: 1 has fixed rates and epochs, and no forgetting.",
        minimum=1,
        below=4,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_schedules(self)
        with within("wide_l1"):
            self.for_wide()

    @property
    def is_adaptive(self) -> bool:
        return self.has_adaptive_defaults and self.defaults_version > 1

    def older_defaults(self, stored: Mapping[str, object]) -> Json:
        then = self.from_checkpoint(stored)
        if not self.is_adaptive or then["defaults_version"] >= self.defaults_version:
            return {}
        if then["defaults_version"] > 1:
            return {"defaults_version": then["defaults_version"]}
        return {n: one for n, one in FIRST_DEFAULTS.items() if then.get(n, ()) in (one, None)}

    @property
    def forgetting(self) -> float:
        return _FORGET * self.is_adaptive if self.forget is None else self.forget

    def dense_rate(self, optimizer: str, factor: float = 1) -> float:
        """The `factor`, here and below, is the task's, on a default rate."""
        given = self.learning_rate
        return factor * self.rate_factor * _DENSE_RATES[optimizer] if given is None else given

    def for_embeddings(self, factor: float = 1, ids: int = 40) -> RowOptimizer:
        """`ids` is how many embedded features a sample has."""
        rows = self._for_rows(self.sparse_optimizer, self.sparse_learning_rate, factor)
        if self.is_adaptive and rows.name == "adagrad" and self.sparse_learning_rate is None:
            rate = factor * self.rate_factor * _RATE_AT_40 * (ids / 40) ** _RATE_POWER
            rows = replace(
                rows, learning_rate=float(f"{rate:.3g}"), initial_accumulator=_ACCUMULATOR
            )
        if self.initial_accumulator is not None:
            rows = replace(rows, initial_accumulator=self.initial_accumulator)
        return replace(rows, l2=self.l2, rare_l2=self.mba)

    def for_wide(self, factor: float = 1) -> RowOptimizer:
        rows = self._for_rows(self.wide_optimizer, self.wide_learning_rate, factor)
        return replace(rows, l1=self.wide_l1, l2=self.wide_l2)

    def _for_rows(self, name: str, rate: float | None, factor: float) -> RowOptimizer:
        rate = factor * self.rate_factor * _ROW_RATES[name] if rate is None else rate
        return RowOptimizer(name, rate, self.sparse_schedule)


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(ModelSettings):
    """Of a model that may hold a pretrained Transformer."""

    has_adaptive_defaults: ClassVar[bool] = False
    fixed_names: ClassVar[tuple[str, ...]] = ("encoder",)
    encoder_rate: ClassVar[float] = 5e-5

    encoder: str = setting("", "A pretrained model: its name on the Hugging Face hub, or a folder.")
    max_length: int | None = setting(
        None, "The most pieces that the encoder reads at once; by default all it can.", minimum=8
    )
    weight_decay: float = setting(0.01, "AdamW's, which trains an encoder.", minimum=0)
    accumulate: int = setting(1, "Update an encoder once for this many batches.", minimum=1)
    mixed_precision: bool = setting(
        True, "Train an encoder with bfloat16 products, if the CPU has them."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        is_adamw = self.has_encoder and self.optimizer == "adam"
        for name in sorted(self.to_dict(defaults=False).keys() & {"weight_decay", "accumulate"}):
            if not is_adamw:
                raise InputError(f"{name}: needs an --encoder, and its usual --optimizer")
        if self.has_encoder and not is_adamw and self.learning_rate is None:
            raise InputError("optimizer: for an encoder, any but adam needs a --learning_rate")

    @property
    def has_encoder(self) -> bool:
        return bool(self.encoder)

    def dense_rate(self, optimizer: str, factor: float = 1) -> float:
        if self.has_encoder and self.learning_rate is None:
            return self.encoder_rate
        return super().dense_rate(optimizer, factor)


@dataclass(frozen=True)
class LRSettings(CoreSettings):
    commands: ClassVar[tuple[str, ...]] = (*CoreSettings.commands, "weights")
    stored_names: ClassVar[dict[str, str]] = {"history": "solver_history"}

    solver: str = setting(
        "ftrl",
        "The first three update for each sample; the last two make passes until they converge.",
        choices=[*ONLINE_RATES, *QUASI_NEWTON],
    )
    l1: float | None = setting(
        None, "Penalty on |w|, for ftrl and owlqn; 1 for owlqn, else 0.", minimum=0
    )
    l2: float | None = setting(
        None, "Penalty on w² / 2; 20 for ftrl, 1 for lbfgs, else 0.", minimum=0
    )
    fit_intercept: bool = setting(True, "Add a bias, which has no penalty.")
    learning_rate: float | None = setting(None, "For ftrl, adagrad and adam.", minimum=0)
    tolerance: float = setting(
        1e-7,
        "lbfgs and owlqn stop once a pass lowers the objective by less than this share.",
        minimum=0,
    )
    solver_history: int = setting(
        10, "Steps that they remember, at 8 bytes a weight each.", minimum=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.l1 and self.solver not in ("ftrl", "owlqn"):
            raise InputError(f"l1: needs the solver ftrl or owlqn, not {self.solver}")
        if self.solver in QUASI_NEWTON and self.learning_rate is not None:
            raise InputError(f"learning_rate: {self.solver} finds its own steps")

    @property
    def penalties(self) -> tuple[float, float]:
        l1, l2 = _PENALTIES.get(self.solver, (0.0, 0.0))
        return l1 if self.l1 is None else self.l1, l2 if self.l2 is None else self.l2

    def for_rows(self) -> RowOptimizer:
        if self.solver in QUASI_NEWTON:
            return RowOptimizer("sgd", 0)  # Its rows hold a weight alone.
        l1, l2 = self.penalties
        rate = ONLINE_RATES[self.solver] if self.learning_rate is None else self.learning_rate
        return RowOptimizer(self.solver, rate, l1=l1, l2=l2)


@dataclass(frozen=True, kw_only=True)
class RetrievalSettings(CommonSettings):
    commands: ClassVar[tuple[str, ...]] = ("train", "eval", "recommend", "similar", "export")

    embed_size: int = setting(128, "Width of the users' and the items' vectors.", minimum=1)
    max_history: int = setting(50, "How many of a user's latest items it reads.", minimum=1)
    negatives: int = setting(
        1024, "Items drawn for each step, beside those of its own events.", minimum=0
    )
    dropout: float = setting(0.3, "On the user's side.", minimum=0, below=1)
    temperature: float = setting(0.11, "A score is a cosine over this.", minimum=0.001)
    id_dropout: float = setting(
        0.2, "The share of the items that a step knows by their features alone.", minimum=0, below=1
    )
    learning_rate: float = setting(0.002, "Adam's, for the dense weights.", minimum=0)
    schedule: str = setting("", f"Of the dense learning rate, {SCHEDULE_HELP}")
    sparse_optimizer: str = setting("adagrad", "For the embeddings.", choices=_OPTIMIZERS)
    sparse_learning_rate: float | None = setting(
        None, f"For the embeddings. {_BY_OPTIMIZER}", minimum=0
    )
    sparse_schedule: str = setting("", "Like --schedule, for the embeddings.")
    init_scale: float = setting(0.1, "New embeddings are uniform within ± this.", minimum=0)
    l2: float = setting(0.0, "L2 on the embeddings that a step touches.", minimum=0)
    validated_users: int = setting(
        40_000, "The most to validate on; fewer with over 500,000 items.", minimum=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_schedules(self)

    def for_embeddings(self) -> RowOptimizer:
        name, given = self.sparse_optimizer, self.sparse_learning_rate
        rate = _RETRIEVAL_RATE_FACTOR * _ROW_RATES[name] if given is None else given
        return RowOptimizer(name, rate, self.sparse_schedule, l2=self.l2)

    @property
    def queries_per_user(self) -> int:
        return getattr(self, "interests", 1)

    def users_at_once(self, top: int) -> int:
        """In a search."""
        return min(4096, (1 << 20) // top + 1)


@dataclass(frozen=True)
class SkipGramSettings(CommonSettings):
    commands: ClassVar[tuple[str, ...]] = (*CommonSettings.commands, "similar", "vectors")

    loss: str = setting(
        "negative_sampling",
        "nce adds a bias and the log Q correction.",
        choices=["negative_sampling", "nce"],
    )
    embed_size: int = setting(100, "Width of the vectors.", minimum=1)
    window_size: int = setting(5, "How far apart a pair's tokens may be.", minimum=1)
    num_neg_samples: int = setting(5, "Negatives for each pair.", minimum=1)
    min_count: int = setting(5, "Rarer tokens are left out.", minimum=0)
    subsample: float = setting(
        1e-3, "Tokens with more than about this share are thinned out; 0 keeps all.", minimum=0
    )
    learning_rate: float = setting(0.05, "At the start; it falls to almost 0.", minimum=0)
    noise: str = setting(
        "unigram", "Where negatives come from.", choices=["unigram", "uniform", "log_uniform"]
    )
    noise_power: float = setting(0.75, "unigram takes each token's count to this power.")
    noise_file: str = setting("", "Or from this file, with a token and a weight on each line.")
    typed_negatives: bool = setting(
        False, "Draw them from the predicted token's own type, as metapath2vec++ does."
    )
    lowercase: bool = setting(False, "Lower-case every token, in later queries too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.learning_rate:
            raise InputError("learning_rate: at 0 nothing can be learned")
        if self.subsample >= 1:
            raise InputError(f"subsample: is a share, such as 0.001; got {self.subsample}")
        given = self.to_dict(defaults=False).keys() & {"noise", "noise_power", "noise_file"}
        if len(given) > 1:
            raise InputError(f"give only one of {', '.join(sorted(given))}")


def _check_schedules(settings: Settings) -> None:
    for name in ("schedule", "sparse_schedule"):
        with within(name):
            parse_schedule(getattr(settings, name))
