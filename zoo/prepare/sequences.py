"""`zoo data sequences`: from an event log to samples with histories, split by time."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.errors import InputError, within
from zoo.core.files import SCHEMA_FILE, atomic
from zoo.core.settings import Json
from zoo.data import cells
from zoo.data.feature import Feature
from zoo.data.formats.parquet import schema_metadata
from zoo.data.inputs import Files
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source, require_columns
from zoo.data.times import parse_times
from zoo.prepare.columns import PART_NAMES, LabelRule, kept_frame, label_rate, part_of
from zoo.prepare.histories import Events, history_bounds, with_negatives
from zoo.prepare.settings import SequenceSettings

log = logging.getLogger(__name__)
MISSING = b"<missing>"  # A list cannot hold an empty item.
_TEST_SHARE = 0.1
_ROW_GROUP_IDS = 1 << 18


def sequences(settings: SequenceSettings) -> Json:
    """Returns the number of samples in each part."""
    settings.check_output(settings.items)
    raw, times, labels = _read_events(settings)
    users, user_names = _numbered(raw[settings.user])
    items, item_names = _numbered(raw[settings.item])
    moments, time_numbers = np.unique(times, return_inverse=True)
    events = Events(users, items, time_numbers, labels).take(np.lexsort((time_numbers, users)))

    unlabelled = not (settings.label or settings.label_from)
    negatives = int(unlabelled) if settings.negatives is None else settings.negatives
    samples = with_negatives(events, negatives, settings.seed) if negatives else events
    if settings.split_at:
        parts = part_of(moments, settings.split_at)[samples.times]
    else:
        cut = int(np.quantile(time_numbers, 1 - _TEST_SHARE, method="higher"))
        log.info("`test` starts at %s, which leaves it the last tenth of the events.", moments[cut])
        parts = (samples.times >= cut).astype(int)

    by_item = {settings.item: item_names} | _item_columns(settings, item_names)
    writer = _Writer(settings, events.take(events.labels == 1), user_names, moments, by_item)
    log.info("%s\n", writer.schema)
    summary = {"label_rate": label_rate(samples.labels.sum(), len(samples.labels))}
    with atomic(settings.output) as folder:
        folder.mkdir()
        for number, name in enumerate(PART_NAMES[len(settings.split_at) or 1]):
            summary[name] = int(np.sum(parts == number))
            if not summary[name]:
                raise InputError(
                    f"the split leaves no sample for `{name}`; choose another --split_at"
                )
            writer.write(samples.take(parts == number), folder / f"{name}.parquet")
        writer.schema.save(folder / SCHEMA_FILE)
    return summary


def _read_text(source: Source, names: Sequence[str]) -> pd.DataFrame:
    names, frames, done = list(dict.fromkeys(names)), [], 0
    reader = BatchReader(source, Schema((Feature(names[0]),)), 1 << 16, names)
    for batch in reader.read():
        frames.append(kept_frame(batch, names, done))
        done += len(frames[-1])
    if not frames:
        raise InputError(f"{source.name}: there are no rows")
    return pd.concat(frames)


def _read_events(settings: SequenceSettings) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    source, time = settings.open_input(), str(settings.time)
    rule = LabelRule(settings.label_from, source.sample()) if settings.label_from else None
    for_label = rule.columns if rule else [settings.label] if settings.label else []
    raw = _read_text(source, [settings.item, settings.user, time, *for_label])
    with within(source.name):
        for name in (settings.user, settings.item):
            if (empty := (raw[name] == b"").to_numpy()).any():
                cells.refuse(raw[name], empty, "is empty; an event needs a user and an item")
        labels = np.ones(len(raw), np.float32)
        if for_label:
            labels = rule.labels(raw) if rule else cells.to_labels(raw[for_label[0]])
        return raw, parse_times(raw[time]), labels.astype(np.int8)


def _numbered(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's number among the distinct ids, and each id's text."""
    _, firsts, numbers = np.unique(cells.to_ids(column)[0], return_index=True, return_inverse=True)
    return numbers, column.iloc[firsts]


def _item_columns(settings: SequenceSettings, item_names: pd.Series) -> dict[str, pd.Series]:
    if not settings.items:
        return {}
    source = Files(settings.items).open()
    columns = list(source.sample_of([settings.item, *settings.ignore]).columns)
    with within(source.name):
        require_columns([settings.item, *settings.ignore], columns)
    names = [n for n in columns if n and n not in (settings.item, *settings.ignore)]
    table = _read_text(source, [settings.item, *names])
    keys = pd.Index(cells.to_ids(table[settings.item])[0])
    with within(source.name):
        if keys.has_duplicates:
            cells.refuse(table[settings.item], keys.duplicated(), "has an earlier row too")
        if (rows := keys.get_indexer(cells.to_ids(item_names)[0])).max() < 0:
            raise InputError(f"none of its {settings.item!r} occurs in the log")
    log.info("%s has a row for %.1f%% of the items.", source.name, 100 * np.mean(rows >= 0))
    found = {name: table[name].iloc[rows] for name in names}
    return {name: one.where((rows >= 0) & (one != b""), MISSING) for name, one in found.items()}


def _as_arrow(column: pd.Series) -> pa.Array:
    """Integers where that changes no id, as they read faster than text."""
    text = pa.array(column, pa.binary())
    try:
        text = text.cast(pa.string())
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text
    return integers if integers.cast(pa.string()).equals(text) else text


class _Writer:
    def __init__(
        self,
        settings: SequenceSettings,
        past: Events,
        user_names: pd.Series,
        moments: np.ndarray,
        by_item: dict[str, pd.Series],
    ) -> None:
        self._settings, self._past, self._moments = settings, past, moments
        self._users = _as_arrow(user_names)
        self._by_item = {name: _as_arrow(column) for name, column in by_item.items()}
        label = settings.label or "label"
        names = [settings.user, settings.time, label, *by_item, *(f"history_{n}" for n in by_item)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"two columns would be named {name!r}; rename or --ignore one")
        histories = [
            Feature(f"history_{name}", "sequence", "user", vocabulary=name, separator="\x02")
            for name in by_item
        ]
        features = (Feature(settings.user, table="user"), *map(Feature, by_item), *histories)
        self.schema = Schema(features, (label,), group=settings.user)

    def write(self, samples: Events, path: Path) -> None:
        begins, ends = history_bounds(samples, self._past, self._settings.max_history)
        row_groups = np.cumsum(ends - begins + 1) // _ROW_GROUP_IDS
        cuts = np.unique(row_groups, return_index=True)[1][1:]
        chunks = np.split(np.arange(len(ends)), cuts)
        tables = (self._table(samples.take(at), begins[at], ends[at]) for at in chunks)
        first = next(tables)
        with pq.ParquetWriter(
            path, first.schema.with_metadata(schema_metadata(self.schema))
        ) as file:
            file.write_table(first)
            for table in tables:
                file.write_table(table)

    def _table(self, samples: Events, begins: np.ndarray, ends: np.ndarray) -> pa.Table:
        offsets = np.r_[0, np.cumsum(ends - begins)].astype(np.int32)
        seen = self._past.items[
            np.arange(offsets[-1]) + np.repeat(begins - offsets[:-1], ends - begins)
        ]
        columns = {
            self.schema.labels[0]: samples.labels,
            self._settings.user: self._users.take(samples.users),
            self._settings.time: self._moments[samples.times],
        }
        for name, values in self._by_item.items():
            columns[name] = values.take(samples.items)
            columns[f"history_{name}"] = pa.ListArray.from_arrays(offsets, values.take(seen))
        return pa.table(columns)
