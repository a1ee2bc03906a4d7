"""What a schema takes over from the one that a checkpoint was trained with."""

from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.data.feature import START_OPTIONS, Feature
from zoo.data.limits import LIMITS
from zoo.data.schema import Schema
from zoo.data.targets import Target

_SCALES = ("scale", "center", "spread", "buckets")


def inherit_scales(schema: Schema, stored: Schema, path: PathLike) -> Schema:
    """`schema`, with the scales and buckets, and the ways of reading ids and tokens, under which
    the stored weights were learned."""

    def measured(feature: Feature) -> tuple[str, ...]:
        if feature.kind == "number":
            return _SCALES
        if feature.project and not feature.dim:
            return ("dim", *measured(feature.replace(dim=1)))
        is_open = feature.weights and feature.scale == "auto"
        return ("whole_items", *["scale", "spread"] * bool(is_open)) if feature.holds_ids else ()

    def inherited(ours: Target, theirs: Target) -> Target:
        if ours.task != theirs.task:
            return ours
        return ours.replace(classes=theirs.classes, center=theirs.center, spread=theirs.spread)

    by_name, features = {feature.name: feature for feature in stored.features}, []
    for ours in schema.features:
        theirs = by_name.get(ours.name, ours)
        free = {
            "table",
            "separator",
            "statistics",
            "optional",
            "join",
            *START_OPTIONS,
            *LIMITS,
            *measured(ours),
        }
        free -= {"project"}
        differs = any(vars(ours)[key] != vars(theirs)[key] for key in {*Feature.names()} - free)
        if differs or ours.is_embedded != theirs.is_embedded:
            raise InputError(f"{path} was trained with other options for {ours.name!r}")
        features.append(ours.replace(**{name: vars(theirs)[name] for name in measured(ours)}))
    targets = (
        [*map(inherited, schema.label_targets, stored.label_targets)] if schema.targets else ()
    )
    return schema.replace(
        features=features,
        targets=targets or schema.targets,
        id_rule=stored.id_rule,
        pieces=stored.pieces,
    )
