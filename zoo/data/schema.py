"""What a sample holds."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from zoo.data.feature import MAIN, Feature
from zoo.display import table
from zoo.errors import InputError, unknown, within
from zoo.files import PathLike, write_text
from zoo.runtime import import_name
from zoo.settings import CONFIG_VERSION, ID_RULE, Settings, read_config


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

    Schema([Feature("user"), Feature("price", "number")], labels=["click"])

    Each of the `crosses` names features whose combinations are ids of their own. With `graded`,
    a label is a grade of relevance from 0 to 30, as ranking takes it. For a tagger, `entities`
    are the types of span, and its tokens are `words` or else characters. With `pieces`, tagged
    tokens are cut as raw text is. `id_rule` is the version of the rule by which text becomes ids.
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

    def __post_init__(self) -> None:
        if isinstance(self.crosses, str | list | tuple):
            given = self.crosses.split(",") if isinstance(self.crosses, str) else self.crosses
            split = [names.split(":") if isinstance(names, str) else names for names in given]
            object.__setattr__(self, "crosses", split)
        super().__post_init__()
        if not 1 <= self.id_rule <= ID_RULE:
            raise InputError(f"id_rule: this sparse-zoo knows 1 to {ID_RULE}, not {self.id_rule}")
        if not self.features:
            raise InputError("a schema needs at least one feature")
        seen = set()
        for name in self.input_columns:
            if name in self.labels:
                raise InputError(f"{name!r} is the label, so it cannot also be a feature")
            if name in seen:
                raise InputError(f"the column {name!r} is used by two features")
            seen.add(name)
        origins: dict[str, Any] = {}
        for feature in (feature for feature in self.features if feature.init_from):
            origin = feature.init_from, feature.init_type
            if origins.setdefault(feature.vocabulary_name, origin) != origin:
                raise InputError(f"the vocabulary {feature.vocabulary_name!r} has two `init_from`s")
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
        data: Any,
        label: str | Sequence[str] | None = None,
        *,
        features: Sequence[str] = (),
        ignore: Sequence[str] = (),
        weight: str | None = None,
        group: str | None = None,
    ) -> "Schema":
        """Works out a schema from a DataFrame, files or a `tf.data.Dataset` of dicts.

        Features that the consecutive samples of a `group` have in common go to a shared table.
        """
        infer_schema = import_name("zoo.data.inference:infer_schema")  # It loads TensorFlow.
        return infer_schema(data, label, features, ignore, weight, group)

    def __getitem__(self, name: str) -> Feature:
        if name not in self._by_name:
            raise unknown("feature", name, self._by_name)
        return self._by_name[name]

    @functools.cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    def replace(self, **changes: Any) -> "Schema":
        return dataclasses.replace(self, **changes)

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
        """A copy in which one feature is changed. A new `kind` drops the old kind's options."""
        new = self[name].with_changes(**changes)
        return self.replace(features=[new if f.name == name else f for f in self.features])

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

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        values = super().to_dict(defaults=defaults)
        del values["features"]
        values.pop("id_rule", None)
        if self.id_rule > 1:  # What is stored without one has rule 1.
            values["id_rule"] = self.id_rule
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
        return super().from_dict({"id_rule": 1, **values, "features": features})

    def save(self, path: PathLike) -> None:
        """Writes editable YAML, which `load` and `--config` read."""
        config = {"version": CONFIG_VERSION, "schema": {"id_rule": self.id_rule} | self.to_dict()}
        style: dict[str, Any] = {"default_flow_style": None, "allow_unicode": True, "width": 100}
        write_text(path, yaml.safe_dump(config, sort_keys=False, **style))

    @classmethod
    def load(cls, path: PathLike) -> "Schema":
        config = read_config(path)
        with within(path):
            return cls.from_dict(config.get("schema", {}))

    def _roles(self) -> list[tuple[str, str, str]]:
        rows = [(name, "graded label" if self.graded else "label", "") for name in self.labels]
        rows += [("tags", f"spans of {', '.join(self.entities)}", "")] if self.entities else []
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
