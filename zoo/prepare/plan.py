"""Which columns `convert` takes from the log and from each side table."""

from dataclasses import dataclass

from zoo.core.errors import InputError, within
from zoo.data.feature import Feature
from zoo.data.infer.labels import measure, with_positives
from zoo.data.infer.schema import infer_schema, split_labels
from zoo.data.inputs import Files
from zoo.data.label_rules import WithLabels
from zoo.data.names import as_spelled
from zoo.data.numbers import measure_numbers
from zoo.data.options import label_conditions
from zoo.data.schema import Schema
from zoo.data.source import Source, require_columns
from zoo.prepare.settings import ConvertSettings


@dataclass(frozen=True)
class Side:
    key: str
    source: Source

    @property
    def columns(self) -> list[str]:
        return [name for name in self.source.sample_of([self.key]) if name and name != self.key]


class Plan:
    def __init__(self, settings: ConvertSettings) -> None:
        self.source = settings.open_input()
        self.source.focus([*split_labels(settings.label), *settings.features], settings.ignore)
        given = Schema.load(settings.config) if settings.config else None
        settings = self.settings = settings.spelled_as(list(self.source.sample().columns))
        pairs = settings.joins()
        self.sides = [
            Side(
                as_spelled(key, list(self.source.sample().columns)),
                Files(files, encoding=settings.encoding).open(),
            )
            for key, files in pairs
        ]
        if self.source.sample().empty:
            raise InputError(f"{self.source.name}: there are no samples")
        self.columns = list(self.source.sample().columns)
        self._check_names()
        self._labels = split_labels(settings.label, self.columns)
        # What the label is made from would give it away, and a time does not carry past the split.
        unused = [settings.time] if settings.time else []
        if settings.label_from:
            named = self._labels or (given.labels if given else ())
            conditions = label_conditions(settings.label_from, named)
            self.source = WithLabels(self.source, conditions)
            self._labels = self._labels or [*(named if {*named} >= {*conditions} else conditions)]
            unused += [name for name in self.source.columns if name not in self._labels]
        self._ignored = [*settings.ignore, *(n for n in unused if n not in settings.features)]
        if given:
            chosen = [given[name] for name in settings.features] or given.features
            given = given.with_only([f for f in chosen if f.name not in self._ignored])
        self._wanted = [f.name for f in given.features] if given else settings.features
        # The log's own schema, then each side table's.
        self.own = self._log_schema(given)
        self.of_sides = [self._side_schema(side, given) for side in self.sides]
        self._refuse_collisions()

        parts = [f for schema in (self.own, *self.of_sides) for f in schema.features]
        if given:
            require_columns(self._wanted, [feature.name for feature in parts])
            parts = [one for name in self._wanted for one in parts if one.name == name]
        self.schema = self.own.replace(
            features=parts,
            targets=[one.replace(positive=None, negative=None) for one in self.own.targets],
            crosses=(given or self.own).crosses,
        )

    def _check_names(self) -> None:
        settings = self.settings
        for side in self.sides:
            for source in (self.source, side.source):
                with within(source.name):
                    require_columns([side.key], list(source.sample_of([side.key]).columns))
        known = dict.fromkeys([*self.columns, *(n for side in self.sides for n in side.columns)])
        qualified = [f"{side.key}.{name}" for side in self.sides for name in side.columns]
        require_columns(settings.features, list(known))
        require_columns(settings.ignore, list(known | dict.fromkeys(qualified)))

    def _log_schema(self, given: Schema | None) -> Schema:
        settings = self.settings
        keys = list(dict.fromkeys(side.key for side in self.sides))
        if given:
            joined = {name for side in self.sides for name in side.columns} - set(self.columns)
            own = [feature for feature in given.features if feature.name not in joined]
            schema = given.with_only(own or [Feature(key) for key in keys]).replace(
                labels=self._labels or given.labels,
                weight=settings.weight or given.weight,
                group=settings.group or given.group,
            )
            schema = schema.replace(targets=()) if settings.label_from else schema
            if settings.task or settings.label_from:
                schema = schema.with_tasks(settings.task)
            if settings.positive:
                targets = with_positives(schema.label_targets, settings.positive, self.source)
                schema = schema.replace(targets=targets)
            return measure(schema, self.source)
        features = [name for name in settings.features if name in self.columns]
        features = features or (keys if settings.features else [])
        ignore = [name for name in self._ignored if name in self.columns]
        schema = infer_schema(
            self.source,
            self._labels or None,
            features,
            ignore,
            settings.weight,
            settings.group,
            settings.task,
            positive=settings.positive,
        )
        for feature in schema.features:
            if feature.kind == "number" and feature.name in keys:
                schema = schema.with_feature(feature.name, kind="id")
        return schema

    def _side_schema(self, side: Side, given: Schema | None) -> Schema:
        ignored = set(self.settings.ignore)
        usable = [n for n in side.columns if not {n, f"{side.key}.{n}"} & ignored]
        own = [name for name in usable if name in self._wanted and name not in self.columns]
        names = [name for name in usable if name in self._wanted] if own else usable
        if not (own if given else names):
            raise InputError(f"{side.source.name}: none of its columns is used")
        if given:
            return measure_numbers(
                Schema(tuple(given[name] for name in own), id_rule=given.id_rule), side.source
            )
        inferred = infer_schema(side.source, None, names, (), None, None, labelled=False)
        return inferred.replace(id_rule=self.own.id_rule)

    def _refuse_collisions(self) -> None:
        taken = dict.fromkeys(
            [*self.own.columns, *(side.key for side in self.sides)], self.source.name
        )
        for side, schema in zip(self.sides, self.of_sides, strict=True):
            if clashes := [name for name in schema.columns if name in taken]:
                raise InputError(
                    f"{side.source.name} and {taken[clashes[0]]} both have the columns "
                    f"{', '.join(map(repr, clashes))}. Rename them, or drop the side table's with "
                    f"--ignore={','.join(f'{side.key}.{name}' for name in clashes)}"
                )
            taken |= dict.fromkeys(schema.columns, side.source.name)
