"""One column of a sample."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from zoo.core.errors import InputError, within
from zoo.core.settings import setting
from zoo.data.limits import LIMITS, RowLimits

MAIN = "main"
_OF_ALL = ("name", "kind", "table", "optional", "join")
_EMBEDDED = ("vocabulary", "dim")
START_OPTIONS = ("init_from", "init_type", "frozen", "project")
_OF_IDS = (*_EMBEDDED, *START_OPTIONS, *LIMITS, "statistics", "padding")
_LISTED = (*_OF_IDS, "combiner", "length", "weights", "separator", "whole_items", "scale", "spread")
_OPTIONS_BY_KIND = {
    "id": _OF_IDS,
    "ids": _LISTED,
    "sequence": _LISTED,
    "number": (*_EMBEDDED, "scale", "center", "spread", "buckets"),
    "vector": ("length", "separator", "scale"),
}


class ListSyntax(NamedTuple):
    """How a feature's lists are read; ops/list_text.py says what is `tidy`."""

    separator: str
    tidy: bool
    splits_items: bool  # Whether the text in a real list is split too, as in ["39,68"].


class _InMemory(str):
    """Stands for a DataFrame in a schema, which is compared and saved as text."""

    frame: Any


@dataclass(frozen=True)
class Feature(RowLimits):
    """One input column, and how the model is to read it.

    Args:
        name: The column's.
        kind: `id`, `ids` (a bag), `sequence`, `number` or `vector`.
        table: The sample table that stores it. Any but `main` is shared among samples.
        vocabulary: Features that name the same one share their rows.
        dim: The embedding's width, if not the model's. With `project`, that of the vectors.
        combiner: How a list is pooled: `mean`, `sum`, `sqrtn` or `concat`.
        length: Of a vector, or how many items `concat` takes.
        weights: The column that holds a weight for each id of a list.
        buckets: Embeds a number too, in this many quantiles or between these boundaries.

    docs/schema.md has the other options: of lists, scales, expiry and pretrained vectors.

    Example:
        zoo.Feature("seen", "sequence", vocabulary="item", table="user")
    """

    name: str
    kind: str = setting("id", "What a cell holds.", choices=list(_OPTIONS_BY_KIND))
    table: str = setting(MAIN, "The sample table that it lives in, such as `user`.")
    vocabulary: str | None = setting(None, "Features that name the same one share their rows.")
    dim: int | None = setting(None, "Embedding width, if not the model's.", minimum=1)
    combiner: str = setting(
        "mean", "How a list is pooled.", choices=["sum", "mean", "sqrtn", "concat"]
    )
    length: int | None = setting(None, "Of a vector, or of a concatenation.", minimum=1)
    weights: str | None = setting(None, "The column that holds a weight for each id.")
    separator: str = setting("|", "Between the items of a list in a text file.")
    padding: str | None = setting(None, "An id to drop, for data that comes padded.")
    scale: str = setting(
        "auto",
        "Of a number, or `log` for a vector or a list's weights.",
        choices=["auto", "log", "standard", "none"],
    )
    center: float | None = setting(None, "Subtracted from a number; measured if absent.")
    spread: float | None = setting(None, "Then divides it; measured if absent.")
    buckets: int | tuple[float, ...] = setting(0, "How many to measure, or their boundaries.")
    init_from: str | None = setting(
        None, "Vectors to start from: a skip-gram's model_dir, a file of them or a DataFrame."
    )
    init_type: str | None = setting(None, "Takes only their tokens `TYPE:id`, as the id.")
    frozen: bool = setting(False, "Training leaves the vocabulary's embeddings as they are.")
    statistics: float | None = setting(
        None, "Adds each id's shows and clicks, which halve in this many steps.", minimum=1
    )
    whole_items: bool = setting(False, "Items may hold the separator, brackets and outer spaces.")
    project: tuple[int, ...] = setting(
        (),
        "The layers of a trained net, through which the fixed `init_from` vectors pass.",
        minimum=1,
    )
    optional: bool = setting(False, "A request to `zoo serve` may leave it out.")
    join: str | None = setting(None, "The key by which it comes from a side table.")

    def __post_init__(self) -> None:
        origin: Any = self.init_from
        if hasattr(origin, "columns"):
            origin = _InMemory("(DataFrame)")
            origin.frame = self.init_from
            object.__setattr__(self, "init_from", origin)
        with within(f"feature {self.name!r}"):
            super().__post_init__()
            if isinstance(origin, _InMemory):
                object.__setattr__(self, "init_from", origin)
            if (self.init_type or self.project) and not origin:
                raise InputError(
                    f"`{'project' if self.project else 'init_type'}` needs `init_from`"
                )
            for option in self.to_dict(defaults=False):
                if option not in (*_OF_ALL, *_OPTIONS_BY_KIND[self.kind]):
                    raise InputError(f"`{option}` does not apply to `kind: {self.kind}`")
            if (self.length is None) == (self.kind == "vector" or self.combiner == "concat"):
                raise InputError("vectors and `combiner: concat`, and only they, need a `length`")
            if self.holds_ids and self.scale not in ("auto", *("log", "none") * bool(self.weights)):
                raise InputError("on a list, `scale` is `log` or `none`, and needs `weights`")
            if self.kind == "vector" and self.scale == "standard":
                raise InputError("on a vector, `scale` is `log` or `none`")
            if self.holds_ids and self.spread and self.scale != "log":
                raise InputError("on a list, `spread` needs `scale: log`")
            if len(self.separator) != 1 or not "\0" < self.separator < "\x80":
                raise InputError(f"separator must be one ASCII character, got {self.separator!r}")
            if self.spread is not None and self.spread <= 0:
                raise InputError(f"spread must be above 0, got {self.spread}")
            if isinstance(self.buckets, int):
                if self.buckets < 0 or self.buckets == 1:
                    raise InputError(f"buckets must be 0, or 2 or more, got {self.buckets}")
            elif any(low >= high for low, high in itertools.pairwise(self.buckets)):
                raise InputError("the boundaries of the buckets must rise")

    def __repr__(self) -> str:
        return f"Feature({self.as_arguments()})"

    def replace(self, **changes: Any) -> "Feature":
        return dataclasses.replace(self, **changes)

    @property
    def holds_ids(self) -> bool:
        return self.kind in ("id", "ids", "sequence")

    @property
    def is_list(self) -> bool:
        return self.kind in ("ids", "sequence", "vector")

    @property
    def is_embedded(self) -> bool:
        return self.holds_ids or bool(self.buckets)

    @property
    def vocabulary_name(self) -> str:
        return self.vocabulary or self.name

    @property
    def embed_size(self) -> int | None:
        """If it is not the model's."""
        return self.project[-1] if self.project else self.dim

    @property
    def width(self) -> int:
        """How many numbers it holds, or how many embeddings wide it is once pooled."""
        return self.length or 1

    def syntax(self, id_rule: int) -> ListSyntax:
        is_lenient = self.is_list and id_rule > 1 and not self.whole_items
        tidy = is_lenient and self.separator != "\x02"  # Nobody types that one.
        return ListSyntax(self.separator, tidy, is_lenient and self.holds_ids and not self.weights)

    @property
    def is_measured(self) -> bool:
        """Whether nothing is left to be learned from the training data's statistics."""
        scaled = self.scale == "none" or (
            self.scale != "auto" and self.center is not None and self.spread is not None
        )
        counted = isinstance(self.buckets, int) and self.buckets > 0
        return self.kind != "number" or (scaled and not counted)

    def with_changes(self, **changes: Any) -> "Feature":
        """Like `replace`, but a new `kind` drops the old kind's options."""
        options = _OPTIONS_BY_KIND.get(changes.get("kind", self.kind), ())
        kept = {key: one for key, one in self.to_dict().items() if key in (*_OF_ALL, *options)}
        return Feature.from_dict(kept | changes)

    def details(self) -> str:
        """The options that were given, in few words."""
        options = self.to_dict(defaults=False)
        if isinstance(self.buckets, tuple):
            options["buckets"] = len(self.buckets) + 1
        hidden = ("name", "kind", "center", "spread")
        listed = ", ".join(f"{key} {one!r}" for key, one in options.items() if key not in hidden)
        return listed.replace("' '", "space").replace("'", "")
