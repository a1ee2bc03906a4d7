"""The architectures' settings. They live apart so that `--help` needs no TensorFlow."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from zoo.core.errors import InputError
from zoo.core.settings import setting
from zoo.embedding.optimizers import RowOptimizer
from zoo.solvers.settings import (
    ONLINE_RATES,
    CommonSettings,
    CoreSettings,
    EncoderSettings,
    LRSettings,
    ModelSettings,
    RetrievalSettings,
)

_RANK_RATE_FACTOR = 4  # A weight moves once for a whole group.
ARCHS = (
    *("dnn", "wide_deep", "fm", "deepfm", "dcn_v2"),
    *("dlrm", "xdeepfm", "autoint", "masknet", "finalmlp"),
)
SIMILARITIES = ("cosine", "probability")
VECTOR_FORMATS = ("text", "binary", "projector")


@dataclass(frozen=True)
class TowerSettings(ModelSettings):
    hidden_units: tuple[int, ...] = setting((128, 64, 32), "The tower's layers.", minimum=1)
    dropout: float = setting(0.0, "After each of the tower's layers.", minimum=0, below=1)
    batch_norm: bool = setting(False, "Before each of the tower's activations.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.hidden_units:
            raise InputError("hidden_units: the tower needs at least one layer")


@dataclass(frozen=True)
class RocketSettings(TowerSettings):
    light_units: tuple[int, ...] = setting(
        (),
        "Rocket Launching: a light tower that trains beside the other, and alone is served.",
        minimum=1,
    )
    hint_weight: float = setting(
        0.03, "Of the squared gap between the two towers' logits.", minimum=0
    )


@dataclass(frozen=True)
class DeepCTRSettings(RocketSettings):
    arch: str = setting("deepfm", "The architecture.", choices=ARCHS)
    cross_layers: int = setting(2, "Of interactions, in dcn_v2, xdeepfm and autoint.", minimum=1)
    cross_rank: int = setting(64, "Rank of dcn_v2's matrices; 0 for full ones.", minimum=0)
    _: KW_ONLY
    cin_units: int = setting(16, "The vectors that each of xdeepfm's layers makes.", minimum=1)
    heads: int = setting(2, "Of autoint's attention.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.light_units and self.arch == "fm":
            raise InputError("light_units: fm has no tower")


@dataclass(frozen=True)
class HistorySettings(RocketSettings):
    rate_factor: ClassVar[float] = 3  # Slower, the attention takes most of an epoch to wake up.

    hidden_units: tuple[int, ...] = setting((200, 80), "The tower's layers.", minimum=1)
    activation: str = setting("dice", "In the tower.", choices=["dice", "prelu", "relu"])
    history: tuple[str, ...] = setting((), "HISTORY:CANDIDATE pairs, if the schema has none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for pair in self.history:
            if ":" not in pair:
                raise InputError(f"history: {pair!r} is not HISTORY:CANDIDATE")


@dataclass(frozen=True)
class DINSettings(HistorySettings):
    attention: bool = setting(True, "False pools the history instead.")
    attention_units: tuple[int, ...] = setting((80, 40), "The attention's layers.", minimum=1)
    attention_activation: str = setting("prelu", "In the attention.", choices=["sigmoid", "prelu"])
    softmax: bool = setting(True, "Make each history's weights add up to 1; the paper does not.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.attention_units:
            raise InputError("attention_units: the attention needs at least one layer")


@dataclass(frozen=True)
class DIENSettings(HistorySettings):
    auxiliary_weight: float = setting(0.1, "Of the loss on each history's next items.", minimum=0)


@dataclass(frozen=True)
class BSTSettings(HistorySettings):
    blocks: int = setting(1, "The Transformer's layers.", minimum=1)
    heads: int = setting(2, "Of its attention.", minimum=1)


@dataclass(frozen=True)
class SeveralLabelsSettings(TowerSettings):
    _: KW_ONLY
    own_embed_size: int | None = setting(
        None, "Of the embeddings that each label has to itself: 8; 0 for none.", minimum=0
    )

    @property
    def own_size(self) -> int:
        return 8 * self.is_adaptive if self.own_embed_size is None else self.own_embed_size


@dataclass(frozen=True)
class ESMMSettings(SeveralLabelsSettings):
    pass


@dataclass(frozen=True)
class MMoESettings(SeveralLabelsSettings):
    hidden_units: tuple[int, ...] = setting((32,), "Each task's tower.", minimum=1)
    experts: int = setting(4, "How many the tasks share.", minimum=1)
    expert_units: tuple[int, ...] = setting((64, 32), "Each expert's layers.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.expert_units:
            raise InputError("expert_units: an expert needs at least one layer")


@dataclass(frozen=True)
class PLESettings(MMoESettings):
    experts: int = setting(2, "How many the tasks share, in each level.", minimum=1)
    task_experts: int = setting(1, "How many each task has to itself, in each level.", minimum=1)
    levels: int = setting(1, "Of experts and gates, one above the other.", minimum=1)


@dataclass(frozen=True)
class TaggerSettings(EncoderSettings):
    rate_factor: ClassVar[float] = 4

    embed_size: int = setting(64, "Width of the embeddings of tokens and of pairs.", minimum=1)
    init_scale: float = setting(0.1, "New embeddings are uniform within ± this.", minimum=0)
    hidden_units: tuple[int, ...] = setting((96,), "Each layer's GRUs.", minimum=1)
    dropout: float = setting(0.4, "Around the GRUs, and of whole pairs.", minimum=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        of_grus = {"embed_size", "init_scale", "hidden_units", "dropout"}
        for name in self.to_dict(defaults=False).keys() & (
            of_grus if self.encoder else {"max_length"}
        ):
            raise InputError(
                f"{name}: does not apply {'with' if self.encoder else 'without'} --encoder"
            )


@dataclass(frozen=True, kw_only=True)
class BertSettings(EncoderSettings):
    commands: ClassVar[tuple[str, ...]] = (*CommonSettings.commands, "importance")

    encoder: str = setting(
        "distilbert/distilbert-base-uncased",
        "A BERT or DistilBERT: its name on the Hugging Face hub, or a folder.",
    )
    text: tuple[str, ...] = setting((), "The column of the text, or the two of a pair.")
    hidden_units: tuple[int, ...] = setting(
        (128, 32), "The tower in which the text meets any --features.", minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class T5Settings(EncoderSettings):
    commands: ClassVar[tuple[str, ...]] = CommonSettings.commands
    _OF_NEW: ClassVar[tuple[str, ...]] = (
        "tokenizer",
        "vocab_size",
        "embed_size",
        "blocks",
        "heads",
    )
    fixed_names: ClassVar[tuple[str, ...]] = ("encoder", *_OF_NEW)

    encoder: str = setting("", "A T5 to start from: its name on the Hugging Face hub, or a folder.")
    tokenizer: str = setting(
        "", "A tokenizer.json, vocab.txt or model's name. By default one is learned from the text."
    )
    vocab_size: int = setting(8000, "Of a tokenizer that is learned.", minimum=300)
    embed_size: int = setting(128, "The width of a new model.", minimum=1)
    blocks: int = setting(2, "Of a new model's encoder, and of its decoder.", minimum=1)
    heads: int = setting(2, "Of a new model's attention.", minimum=1)
    dropout: float | None = setting(
        None, "By default 0 in a new model, and as a pretrained one has it.", minimum=0, below=1
    )
    max_length: int = setting(64, "The pieces of the corpus in a sample.", minimum=8, below=2048)
    noise: float = setting(0.15, "The share of the pieces that are masked.", minimum=0.01, below=1)
    span_length: float = setting(3.0, "The mean length of a masked span.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.to_dict(defaults=False)
        for name in given.keys() & {*self.unused_names(), *self._OF_NEW * bool(self.encoder)}:
            raise InputError(
                f"{name}: does not apply to t5{' with --encoder' * (name in self._OF_NEW)}"
            )
        if self.embed_size % self.heads:
            raise InputError(f"heads: {self.heads} does not divide --embed_size, {self.embed_size}")

    @classmethod
    def unused_names(cls) -> set[str]:
        """It has neither labels nor Tables."""
        used = {"seed", "store", "embed_size", "optimizer", "learning_rate", "schedule"}
        return {*ModelSettings.names()} - used - {"defaults_version"}

    @property
    def has_encoder(self) -> bool:
        return True

    @property
    def encoder_rate(self) -> float:  # type: ignore[override]
        return 3e-4 if self.encoder else min(0.4 / self.embed_size, 3e-3)


@dataclass(frozen=True)
class RankSettings(TowerSettings):
    commands: ClassVar[tuple[str, ...]] = LRSettings.commands
    has_adaptive_defaults: ClassVar[bool] = False
    _LINEAR: ClassVar[tuple[str, ...]] = ("solver", "l1")

    loss: str = setting("lambdarank", "Over a group's pairs.", choices=["ranknet", "lambdarank"])
    scorer: str = setting("linear", "A sum of weights, or a tower.", choices=["linear", "deep"])
    solver: str = setting(
        "ftrl",
        "Updates the linear scorer for each group, with --learning_rate, --l1 and --l2.",
        choices=list(ONLINE_RATES),
    )
    l1: float = setting(0.0, "Penalty on the linear scorer's |w|; needs ftrl.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        of_both = {*CoreSettings.names(), "loss", "scorer", "learning_rate", "l2"}
        of_both = of_both - {"negative_rate"} | {"defaults_version"}
        for name in self.to_dict(defaults=False).keys() - of_both:
            if name == "negative_rate" or (name in self._LINEAR) != (self.scorer == "linear"):
                raise InputError(f"{name}: does not apply to rank with --scorer={self.scorer}")
        self.for_rows()

    def for_rows(self) -> RowOptimizer:
        default = _RANK_RATE_FACTOR * ONLINE_RATES[self.solver]
        rate = default if self.learning_rate is None else self.learning_rate
        return RowOptimizer(self.solver, rate, l1=self.l1, l2=self.l2)


@dataclass(frozen=True, kw_only=True)
class PoolingSettings(RetrievalSettings):
    hidden_units: tuple[int, ...] = setting((128,), "The user tower's layers.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class TDMSettings(PoolingSettings):
    embed_size: int = setting(32, "Width of the items' and the nodes' vectors.", minimum=1)
    max_history: int = setting(20, "How many of a user's latest items it reads.", minimum=1)
    validated_users: int = setting(5000, "The most to validate on after an epoch.", minimum=1)
    attention_units: tuple[int, ...] = setting((16,), "The attention's layers.", minimum=1)
    level_negatives: int = setting(24, "Other nodes of its level, for each event.", minimum=1)
    beam: int = setting(200, "How many of a level's nodes the search keeps.", minimum=1)
    relearn_epochs: int = setting(2, "Learn the tree again this often; 0 never does.", minimum=0)
    tree: str = setting("", "A tree file of XDL's to start from, in the place of clustering.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.attention_units:
            raise InputError("attention_units: the attention needs at least one layer")

    def users_at_once(self, top: int) -> int:
        return (1 << 15) // max(top, self.beam) + 1


@dataclass(frozen=True, kw_only=True)
class TwoTowerSettings(PoolingSettings):
    interests: int = setting(1, "Vectors for each user; MIND has 2 to 8.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class SASRecSettings(RetrievalSettings):
    blocks: int = setting(2, "The Transformer's layers.", minimum=1)
    heads: int = setting(2, "Of its attention.", minimum=1)
