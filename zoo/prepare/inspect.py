"""`zoo data inspect`: what a model would make of some files, before any is trained."""

import warnings

import numpy as np
import pandas as pd

from zoo.core.settings import Json
from zoo.data.batch import Batch
from zoo.data.cells import to_ids
from zoo.data.feature import Feature
from zoo.data.infer.schema import infer_schema
from zoo.data.names import usual_labels
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.ops.crosses import mix
from zoo.prepare.settings import InspectSettings
from zoo.prepare.suspects import Column, compression_gain, suspicion

_BATCH, _JUDGED_SAMPLES = 1 << 14, 1 << 17
_SKETCHED_IDS = 1 << 16  # Past this many, a count is an estimate, good to about 0.4%.


class _Tally:
    """Of one feature, over all the samples."""

    def __init__(self, feature: Feature) -> None:
        self.feature, self.first = feature, list[Column]()
        self._missing = self._items = self._longest = 0
        self._least_hashes = np.zeros(0, np.uint64)

    def add(self, column: Column, *, keep: bool) -> None:
        self.first += [column] * keep
        self._missing += np.count_nonzero(column.lengths == 0)
        self._items += len(column.values)
        self._longest = max(self._longest, column.lengths.max(initial=0))
        if self.feature.holds_ids:
            hashes = mix(column.values).numpy().view(np.uint64)
            if len(self._least_hashes) == _SKETCHED_IDS:
                hashes = hashes[hashes < self._least_hashes[-1]]
            self._least_hashes = np.union1d(self._least_hashes, hashes)[:_SKETCHED_IDS]

    def figures(self, samples: int) -> Json:
        found = {"kind": self.feature.kind, "missing": round(self._missing / samples, 4)}
        if self.feature.holds_ids:
            kept = len(self._least_hashes)
            found["distinct"] = (
                kept
                if kept < _SKETCHED_IDS
                else round((kept - 1) * 2.0**64 / self._least_hashes[-1])
            )
        if self.feature.is_list:
            found |= {
                "mean_length": round(self._items / samples, 2),
                "max_length": int(self._longest),
            }
        return found


def inspect(settings: InspectSettings) -> Json:
    source = settings.files(settings.input, settings.format, "bad_rows").open()
    schema = _schema(source, settings).flattened()
    tallies = [_Tally(feature) for feature in schema.flat_layout.features]
    samples, positives, labels, groups = 0, np.zeros(len(schema.labels)), [], []
    threshold = [target.center or 0 for target in schema.label_targets[:1]]  # To look for leaks.
    for batch in BatchReader(source, schema, _BATCH).read():
        keep = samples < _JUDGED_SAMPLES
        for tally, column in zip(tallies, _columns(batch, schema), strict=True):
            tally.add(column, keep=keep)
        labels += [batch.labels.numpy()[:, :1] > threshold] * keep
        groups += [batch.groups.numpy()] * keep
        samples, positives = samples + int(batch.size), positives + np.sum(batch.labels > 0, axis=0)

    first = {
        one.feature.name: Column(*map(np.concatenate, zip(*one.first, strict=True)))
        for one in tallies
    }
    features = {one.feature.name: one.figures(samples) for one in tallies}
    for feature in schema.features:
        if doubt := suspicion(feature, first[feature.name], np.concatenate(labels)):
            features[feature.name]["warning"] = doubt
    keys = {f.name: first[f.name].by_sample() for f in schema.features if f.kind == "id"}
    keys = {schema.group: np.concatenate(groups)} if schema.group else keys
    return {
        "format": source.format_name,
        "samples": samples,
        "label_rate": {
            name: round(count / samples, 6)
            for name, count in zip(schema.labels, positives, strict=True)
            if name not in schema.other_tasks
        },
        "features": {feature.name: features[feature.name] for feature in schema.features},
        "compression": compression_gain(list(first.values()), keys),
        "schema": schema.to_dict(),
    }


def _schema(source: Source, settings: InspectSettings) -> Schema:
    source.focus([settings.label] if settings.label else [], settings.ignore)
    fixed = None if source.sample().empty else source.default_schema()
    labelled = bool(
        settings.label or (fixed and fixed.labels) or len(usual_labels(list(source.sample()))) == 1
    )
    if not (labelled or (fixed and fixed.takes_text)):
        warnings.warn("no label was found; name it with --label to check for leaks", stacklevel=2)
    return infer_schema(
        source,
        settings.label,
        (),
        settings.ignore,
        None,
        settings.group,
        settings.task,
        labelled=labelled,
        positive=settings.positive,
    )


def _columns(batch: Batch, schema: Schema) -> list[Column]:
    layout, table, size = schema.flat_layout, batch.tables[0], int(batch.size)
    values, offsets = table.lists.values.numpy(), table.lists.offsets.numpy()
    numbers = table.numbers.numpy()
    columns = []
    for slot, feature in enumerate(layout.id_features):
        own = offsets[slot * size : (slot + 1) * size + 1]
        ids, lengths = values[own[0] : own[-1]], np.diff(own)
        if feature.padding is not None:
            is_real = ids != to_ids(pd.Series([feature.padding]), schema.id_rule)[0][0]
            ids, lengths = ids[is_real], np.diff(np.r_[0, np.cumsum(is_real)][own - own[0]])
        columns.append(Column(ids, lengths))
    ends = np.cumsum([feature.width for feature in layout.number_features], dtype=int)
    for some in np.split(numbers, ends, axis=1)[:-1]:
        present = ~np.isnan(some)
        columns.append(Column(some[present], present.sum(axis=1)))
    return columns


def as_text(report: Json) -> str:
    lines = [f"{report['samples']:,} samples in the format {report['format']}"]
    lines += [f"label {name!r}: {rate:.2%} positive" for name, rate in report["label_rate"].items()]
    rows = [
        {
            "feature": name if name.isprintable() else repr(name),
            "kind": one["kind"],
            "distinct ids": f"{one['distinct']:,}" if "distinct" in one else "",
            "missing": f"{one['missing']:.1%}",
            "list length": f"mean {one['mean_length']:g}, at most {one['max_length']:,}"
            if "mean_length" in one
            else "",
        }
        for name, one in report["features"].items()
    ]
    table = pd.DataFrame(rows).set_index("feature").rename_axis(None).to_string()
    lines += ["", *map(str.rstrip, table.split("\n")), ""]
    gain = report["compression"]
    if gain["group"] and gain["regrouped"] >= 1.05:
        lines.append(
            f"Sharing by {gain['group']!r} would give a compression ratio of "
            f"{gain['as_ordered']:.2f} in this order,\n"
            f"and of {gain['regrouped']:.2f} after `zoo data convert --group`."
        )
    else:
        lines.append(
            "Compression would gain little: the samples of a group have few values in common."
        )
    doubts = {name: one["warning"] for name, one in report["features"].items() if "warning" in one}
    return "\n".join(lines + [f"warning: {name!r} {doubt}" for name, doubt in doubts.items()])
