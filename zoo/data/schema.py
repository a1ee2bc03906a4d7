"""What a sample holds."""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from zoo.core.display import table
from zoo.core.errors import InputError, unknown, within
from zoo.core.files import PathLike, write_text
from zoo.core.settings import CONFIG_VERSION, ID_RULE, Json, Settings, read_config
from zoo.data.feature import MAIN, Feature
from zoo.data.names import as_spelled
from zoo.data.targets import Target, Tasks, with_tasks


@dataclass(frozen=True)
class TableLayout:
    """The features of one of a Batch's sample tables, in the order in which it packs them."""

    name: str
    id_features: tuple[Feature, ...]
    number_features: tuple[Feature, ...]

    @classmethod
    def of(cls, name: str, features: Sequence[Feature]) -> "TableLayout":
        ids = tuple(feature for feature in features if feature.holds_ids)
        return cls(name, ids, tuple(feature for feature in features if not feature.holds_ids))

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.id_features + self.number_features

    @property
    def weighted(self) -> bool:
        return any(feature.weights for feature in self.id_features)

    @property
    def num_numbers(self) -> int:
        return sum(feature.width for feature in self.number_features)

    def number_columns(self, features: Sequence[Feature]) -> list[int]:
        """Where these features' numbers stand among the table's."""
        ends = itertools.accumulate(feature.width for feature in self.number_features)
        end_of = {f.name: end for f, end in zip(self.number_features, ends, strict=True)}
        return [at for f in features for at in range(end_of[f.name] - f.width, end_of[f.name])]


@dataclass(frozen=True)
class Schema(Settings):
    """The features of a sample, and the columns of its labels, weight and group key.

    Args:
        features: A `zoo.Feature` for each input column.
        labels: The labels' columns.
        weight: The column of the sample weights.
        group: The column of the group key, such as the user's id or the query.
        crosses: Lists of features whose combinations are ids of their own.
        graded: Whether the label is a grade of relevance from 0 to 30, as ranking takes it.
        entities: For a tagger, the types of span.
        words: Whether a tagger's tokens are words, or else characters.
        pieces: Whether its tagged tokens are cut as raw text is.
        id_rule: The version of the rule by which text becomes ids.
        targets: The task, and the scale or the classes, of each label that is not 0 and 1.
            `infer` and a model's `task` fill these in.
        events: For retrieval, the log's columns of the user, the item and the time.
        texts: The column that an encoder reads as text, or the two of a pair.

    Example:
        Schema([Feature("user"), Feature("price", "number")], labels=["click"])
    """

    features: tuple[Feature, ...]
    labels: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    crosses: tuple[tuple[str, ...], ...] = ()
    graded: bool = False
    entities: tuple[str, ...] = ()
    words: bool = False
    pieces: bool = False
    id_rule: int = ID_RULE
    targets: tuple[Target, ...] = ()
    events: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.crosses, str | list | tuple):
            given = self.crosses.split(",") if isinstance(self.crosses, str) else self.crosses
            split = [names.split(":") if isinstance(names, str) else names for names in given]
            object.__setattr__(self, "crosses", split)
        super().__post_init__()
        if not 1 <= self.id_rule <= ID_RULE:
            raise InputError(f"id_rule: this sparse-zoo knows 1 to {ID_RULE}, not {self.id_rule}")
        for name in {target.name for target in self.targets} - {*self.labels}:
            raise unknown("label", name, self.labels)
        plain = [one for one in self.targets if one != Target(one.name)]
        object.__setattr__(self, "targets", tuple(plain))
        if not (self.features or self.texts):
            raise InputError("a schema needs at least one feature")
        if len(self.texts) > 2:
            raise InputError(f"text: an encoder reads one text or a pair, not {len(self.texts)}")
        for name in {*self.texts} & {*self.labels}:
            raise InputError(f"{name!r} is the label, so it cannot also be the text")
        seen = set()
        for name in self.input_columns:
            if name in self.labels:
                raise InputError(f"{name!r} is the label, so it cannot also be a feature")
            if name in seen:
                raise InputError(f"the column {name!r} is used by two features")
            seen.add(name)
        origins: dict[str, Any] = {}
        for feature in (feature for feature in self.features if feature.init_from):
            origin = feature.init_from, feature.init_type, feature.project
            if origins.setdefault(feature.vocabulary_name, origin) != origin:
                raise InputError(
                    f"the vocabulary {feature.vocabulary_name!r} has two `init_from`s or `project`s"
                )
        for names in self.crosses:
            with within(f"the cross {list(names)}"):
                self._check_cross(names, seen)
            seen.add(":".join(names))

    def _check_cross(self, names: Sequence[str], taken: set[str]) -> None:
        if len(names) < 2:
            raise InputError("a cross needs two features or more, as in `crosses: [[user, ad]]`")
        if ":".join(names) in taken:
            raise InputError("it is given twice, or a column has its name")
        for name in names:
            if not self[name].is_embedded:
                raise InputError(f"{name!r} holds no ids; a number needs `buckets` to be crossed")

    @property
    def cross_features(self) -> tuple[Feature, ...]:
        """The crosses as a model sees them, named like `user:ad`. No reader does."""
        return tuple(
            Feature(":".join(names), "ids" if any(self[n].is_list for n in names) else "id")
            for names in self.crosses
        )

    @classmethod
    def infer(
        cls,
        data: object,
        label: str | Sequence[str] | None = None,
        *,
        features: Sequence[str] = (),
        ignore: Sequence[str] = (),
        weight: str | None = None,
        group: str | None = None,
        task: Tasks = None,
        text: str | Sequence[str] = (),
        positive: str | Sequence[str] = (),
    ) -> "Schema":
        """Works out a schema from a sample of the data.

        Args:
            data: A DataFrame, a dict of columns, files, or a `tf.data.Dataset` of dicts.
            label: The label's column, or a list of them. A usual name such as `click` is found.
            features: The columns to use; all by default.
            ignore: Columns not to use.
            weight: The column of the sample weights.
            group: The column of the group key. Features that a group's consecutive samples have
                in common go to a shared table.
            task: `binary`, `regression`, `multiclass` or a `zoo.Task`; or a dict of them by label.
            text: For `Bert`, the column of the text, or the two of a pair. Then there are only
                those `features` that are named.
            positive: The class that stands for 1, if the label is not 0 and 1. For several labels,
                a list of `LABEL:CLASS`.

        Example:
            zoo.Schema.infer("ratings.csv", "rating", ignore=["time"], task="regression")
        """
        # The readers need this class and TensorFlow, so they are loaded only now.
        inference = importlib.import_module(".infer.schema", __package__)
        return inference.infer_schema(
            data, label, features, ignore, weight, group, task, text=text, positive=positive
        )

    def __getitem__(self, name: str) -> Feature:
        if name not in self._by_name:
            raise unknown("feature", name, self._by_name)
        return self._by_name[name]

    @functools.cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    def replace(self, **changes: Any) -> "Schema":
        """A copy with other values of its arguments: `schema.replace(weight="importance")`."""
        labels = self.check_each(changes).get("labels", self.labels)
        kept = tuple(target for target in self.targets if target.name in labels)
        changes.setdefault("targets", kept)
        return dataclasses.replace(self, **changes)

    @property
    def label_targets(self) -> tuple[Target, ...]:
        """One for each label."""
        given, kind = {one.name: one for one in self.targets}, "grade" if self.graded else "binary"
        return tuple(given.get(name) or Target(name, kind=kind) for name in self.labels)

    @property
    def other_tasks(self) -> dict[str, str]:
        """The task of each label that is not binary."""
        return {one.name: one.task for one in self.targets if one.task != "binary"}

    def with_tasks(self, tasks: Tasks) -> "Schema":
        """A copy whose labels are for these tasks, and so are no grades."""
        ungraded = self.replace(graded=False)
        return ungraded.replace(targets=with_tasks(ungraded.label_targets, tasks))

    @property
    def takes_text(self) -> bool:
        """Whether its model is given raw text to cut into tokens, rather than columns."""
        return bool(self.entities)

    @property
    def has_statistics(self) -> bool:
        """Whether a feature counts its ids' shows and clicks."""
        return any(feature.statistics for feature in self.features)

    def with_only(self, features: Sequence[Feature]) -> "Schema":
        """A copy with these features, and the crosses that need no other."""
        names = {feature.name for feature in features}
        crosses = [some for some in self.crosses if {*some} <= names]
        return self.replace(features=features, crosses=crosses)

    def inputs(self, features: Sequence[Feature]) -> "Schema":
        """A flat schema that reads these features as this one would, and nothing else."""
        return Schema(tuple(features), id_rule=self.id_rule).flattened()

    def flattened(self) -> "Schema":
        """A copy without shared tables."""
        return self.replace(features=[feature.replace(table=MAIN) for feature in self.features])

    def with_feature(self, name: str, **changes: Any) -> "Schema":
        """A copy in which one feature is changed. A new `kind` drops the old kind's options.

        Args:
            name: The feature's.
            **changes: Arguments of `zoo.Feature`.

        Example:
            schema.with_feature("seen", kind="sequence", vocabulary="item")
        """
        new = self[name].with_changes(**changes)
        return self.replace(features=[new if f.name == name else f for f in self.features])

    def with_optional(self, names: Sequence[str]) -> "Schema":
        """A copy in which a request to `zoo serve` may leave these features out."""
        chosen = [self[as_spelled(name, [*self._by_name])] for name in names]
        features = [one.replace(optional=True) if one in chosen else one for one in self.features]
        return self.replace(features=features)

    @property
    def input_columns(self) -> list[str]:
        """The columns that scoring needs."""
        return [name for f in self.features for name in (f.name, f.weights) if name is not None]

    @property
    def columns(self) -> list[str]:
        others = [name for name in (self.weight, self.group) if name is not None]
        return list(dict.fromkeys([*self.input_columns, *self.labels, *others]))

    @property
    def flat_layout(self) -> TableLayout:
        """All the features in the main table, as readers of flat data give them."""
        return TableLayout.of(MAIN, self.features)

    @property
    def layouts(self) -> tuple[TableLayout, ...]:
        """The main table, then the shared ones."""
        names = dict.fromkeys([MAIN, *(feature.table for feature in self.features)])
        return tuple(
            TableLayout.of(name, [f for f in self.features if f.table == name]) for name in names
        )

    def to_dict(self, *, defaults: bool = False) -> Json:
        values = super().to_dict(defaults=defaults)
        del values["features"]
        values.pop("id_rule", None)
        if self.id_rule > 1:  # What is stored without one has rule 1.
            values["id_rule"] = self.id_rule
        if "targets" in values:
            values["targets"] = [target.to_dict(defaults=False) for target in self.targets]
        if "crosses" in values:
            values["crosses"] = [list(names) for names in self.crosses]
        features = [
            {"name": f.name, "kind": f.kind} | f.to_dict(defaults=defaults) for f in self.features
        ]
        for entry in (entry for entry in features if entry.get("init_from")):
            entry["init_from"] = "".join(entry["init_from"])  # As plain text.
        return values | {"features": features}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Schema":
        if not isinstance(values, Mapping) or not isinstance(values.get("features"), list):
            raise InputError("`schema` needs a list of `features`")
        features = []
        for number, entry in enumerate(values["features"], 1):
            if not isinstance(entry, dict) or "name" not in entry:
                raise InputError(f"feature {number} must look like `{{name: user, kind: id}}`")
            features.append(Feature.from_dict(entry))
        listed = values.get("targets", [])
        if not isinstance(listed, list) or not all(
            "name" in one for one in listed if isinstance(one, dict)
        ):
            raise InputError("`targets` must look like `[{name: price, task: regression}]`")
        targets = [Target.from_dict(one) if isinstance(one, dict) else one for one in listed]
        return super().from_dict({"id_rule": 1, **values, "features": features, "targets": targets})

    def save(self, path: PathLike) -> None:
        """Writes editable YAML, which `load` and `--config` read."""
        config = {"version": CONFIG_VERSION, "schema": {"id_rule": self.id_rule} | self.to_dict()}
        style: dict[str, Any] = {"default_flow_style": None, "allow_unicode": True, "width": 100}
        write_text(path, yaml.safe_dump(config, sort_keys=False, **style))

    @classmethod
    def load(cls, path: PathLike) -> "Schema":
        """Reads the YAML file that `save` wrote, or the `schema` of a config."""
        config = read_config(path)
        with within(path):
            return cls.from_dict(config.get("schema", {}))

    def _roles(self) -> list[tuple[str, str, str]]:
        role = "graded label" if self.graded else "label"
        rows = [(target.name, role, target.details()) for target in self.label_targets]
        rows += [("tags", f"spans of {', '.join(self.entities)}", "")] if self.entities else []
        roles = zip(self.events, ("user", "item", "time"), strict=False)
        rows += [(name, f"the event's {role}", "") for name, role in roles if role != "item"]
        rows += [(name, "text", "") for name in self.texts]
        rows += [(self.weight, "sample weight", "")] if self.weight else []
        rows += [(self.group, "group key", "")] if self.group else []
        rows += [(feature.name, feature.kind, feature.details()) for feature in self.features]
        rows += [(feature.name, "cross", "") for feature in self.cross_features]
        is_old = self.id_rule < ID_RULE and not self.entities
        return rows + [("id_rule", str(self.id_rule), "`true` and `True` are two ids")] * is_old

    def __repr__(self) -> str:
        return f"Schema({self.as_arguments()})"

    def __str__(self) -> str:
        rows = [
            (name if name.isprintable() else repr(name), ", ".join(filter(None, rest)))
            for name, *rest in self._roles()
        ]
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:<{width}}  {text}" for name, text in rows)

    def _repr_html_(self) -> str:
        return table(["column", "kind", "options"], self._roles())
