"""`zoo data convert`: from a log in any format to shards of compressed samples."""

import itertools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.core.files import SCHEMA_FILE, atomic
from zoo.core.settings import Json
from zoo.data.arrow import arrow_to_frame, batch_to_arrow
from zoo.data.feature import MAIN
from zoo.data.formats.shard_file import ShardWriter
from zoo.data.frame import FrameSource, encode_frames
from zoo.data.infer.grouping import with_shared_tables
from zoo.data.joins import without
from zoo.data.kept import kept_frame
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.times import parse_times
from zoo.prepare.columns import PART_NAMES, label_rate, part_of
from zoo.prepare.plan import Plan
from zoo.prepare.relate import SideStream, relate
from zoo.prepare.settings import ConvertSettings

log = logging.getLogger(__name__)
_PART, _GROUP, _KEPT = "\0part", "\0group", "\0kept "  # No column of a user's is named so.
_CHUNK_SAMPLES = 1 << 14


def convert(settings: ConvertSettings) -> Json:
    """Returns what was written, for each part."""
    settings.check_output(*(files for _, files in settings.joins()))
    plan = Plan(settings)
    with atomic(settings.output) as folder:
        folder.mkdir()
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            writers = _write(_samples(plan, Path(scratch)), plan, folder)
        writers[0].schema.save(folder / SCHEMA_FILE)
    names = PART_NAMES[len(settings.split_at)]
    ratio = sum(one.flat_values for one in writers) / max(
        sum(one.stored_values for one in writers), 1
    )
    log.info(
        "Compression ratio %.2f: the ids and numbers of flat samples over those stored.", ratio
    )
    samples = sum(writer.samples for writer in writers)
    summary: Json = {"samples": samples}
    if plan.schema.label_targets[0].kind == "binary":
        summary["label_rate"] = label_rate(sum(one.label_sum for one in writers), samples)
    summary |= {
        "bytes": sum(writer.bytes for writer in writers),
        "compression_ratio": round(ratio, 2),
    }
    return summary | {name: one.samples for name, one in zip(names, writers, strict=True) if name}


def _samples(plan: Plan, scratch: Path) -> Iterator[pa.Table]:
    """The finished samples, flat. Our own readers parse them, so DuckDB sees only typed values."""
    group = _GROUP if plan.settings.group and plan.settings.regroup else None
    if not (group or plan.sides):
        return _log_rows(plan)
    sides = [
        SideStream(
            side.source.name, side.key, _side_rows(side.source, without(schema, (), [side.key]))
        )
        for side, schema in zip(plan.sides, plan.of_sides, strict=True)
    ]
    return relate(_log_rows(plan), sides, group, scratch, plan.settings.memory_mb)


def _side_rows(source: Source, schema: Schema) -> Iterator[pa.Table]:
    for batch in BatchReader(source, schema, _CHUNK_SAMPLES).read():
        yield batch_to_arrow(batch, schema)


def _kept(plan: Plan) -> list[str]:
    return list(dict.fromkeys([*plan.settings.keep, *plan.schema.texts]))


def _log_rows(plan: Plan) -> Iterator[pa.Table]:
    settings, done = plan.settings, 0
    schema = without(plan.own, (), [side.key for side in plan.sides])
    time = [settings.time] if settings.time and settings.split_at else []
    keep = list(dict.fromkeys([*_kept(plan), *time]))
    for batch in BatchReader(plan.source, schema, _CHUNK_SAMPLES, keep).read():
        raw, table = kept_frame(batch, keep, done), batch_to_arrow(batch, schema)
        with within(plan.source.name):
            parts = np.zeros(len(table), np.int64)
            if time:
                parts = part_of(parse_times(raw[time[0]]), settings.split_at)
        for name in _kept(plan):
            table = table.append_column(_KEPT + name, pa.array(raw[name], pa.binary()))
        done += len(table)
        table = table.append_column(_GROUP, pa.array(batch.groups.numpy()))
        yield table.append_column(_PART, pa.array(parts))


def _write(tables: Iterator[pa.Table], plan: Plan, folder: Path) -> list[ShardWriter]:
    first, keep = next(tables), _kept(plan)
    schema = _with_tables(plan, first)
    log.info("%s\n", schema)
    names = PART_NAMES[len(plan.settings.split_at)]
    writers = [ShardWriter(folder / name, schema, keep) for name in names]
    for table in itertools.chain([first], tables):
        for number, writer in enumerate(writers):
            if len(part := table.filter(table[_PART].to_numpy() == number)):
                batch = encode_frames(arrow_to_frame(part), [], schema.replace(group=_GROUP), ())
                if keep:
                    text = [part[_KEPT + name].to_numpy(zero_copy_only=False) for name in keep]
                    batch = batch._replace(kept=tf.constant(np.column_stack(text)))
                writer.write(batch)
    for name, writer in zip(names, writers, strict=True):
        writer.close()
        if not writer.samples:
            raise InputError(f"--split_at leaves no sample for `{name}`")
    return writers


def _with_tables(plan: Plan, first: pa.Table) -> Schema:
    """Detects what the finished samples share, unless a config or the format declares it."""
    schema = plan.schema
    if not plan.settings.compress:
        return schema.flattened()
    if plan.settings.config and len(schema.layouts) > 1:
        return schema
    if schema.group:
        found = with_shared_tables(schema.replace(group=_GROUP), FrameSource(arrow_to_frame(first)))
        name = schema.group if schema.group != MAIN else "group"
        schema = schema.replace(
            features=[f.replace(table=f.table.replace(_GROUP, name)) for f in found.features]
        )
    for side, own in zip(plan.sides, plan.of_sides, strict=True):
        tables = {feature.name: feature.table for feature in schema.features}
        varies = side.key != schema.group and tables.get(side.key) == MAIN  # Within a group.
        for feature in own.features:
            if varies or schema[feature.name].table == MAIN:
                schema = schema.with_feature(feature.name, table=side.key)
    return schema
