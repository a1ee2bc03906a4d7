"""`zoo data sequences`: from an event log to samples with histories, split by time."""

import logging
import math
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.errors import InputError, within
from zoo.core.files import SCHEMA_FILE, atomic
from zoo.core.settings import ID_RULE, Json
from zoo.data import cells
from zoo.data.events.log import MISSING, NAME, EventLog, Stretches, as_ids
from zoo.data.events.sorting import Labels, read_log
from zoo.data.feature import Feature
from zoo.data.formats.parquet import schema_metadata
from zoo.data.inputs import Files
from zoo.data.kept import read_by_id
from zoo.data.label_rules import LabelRule
from zoo.data.schema import Schema
from zoo.data.source import require_columns
from zoo.prepare.columns import PART_NAMES, label_rate, part_of
from zoo.prepare.histories import Ages, Timeline, history_bounds, numbered_chunks, with_negatives
from zoo.prepare.settings import SequenceSettings

log = logging.getLogger(__name__)
_TEST_SHARE, _SAMPLED_TIMES = 0.1, 1 << 22
_ROW_GROUP_IDS = _CHUNK_EVENTS = 1 << 18


def sequences(settings: SequenceSettings) -> Json:
    """Returns the number of samples in each part."""
    settings.check_output(settings.items)
    events = _read_events(settings)
    unlabelled = not (settings.label or settings.label_from)
    negatives = int(unlabelled) if settings.negatives is None else settings.negatives
    ages, random = Ages.of(events) if negatives else None, np.random.RandomState(settings.seed)
    cut = None if settings.split_at else _test_start(events.events["time"])
    names = PART_NAMES[len(settings.split_at) or 1]

    by_item = {settings.item: events.items[NAME]} | _item_columns(settings, events.item_ids)
    writer = _Writer(settings, events.users[NAME], by_item)
    log.info("%s\n", writer.schema)
    sizes, positives = dict.fromkeys(names, 0), 0
    with atomic(settings.output) as folder, closing(writer):
        folder.mkdir()
        for chunk in numbered_chunks(events, _CHUNK_EVENTS // (1 + negatives)):
            samples = with_negatives(chunk, ages, negatives, random) if ages else chunk
            times, positives = samples.times, positives + int(samples.labels.sum())
            parts = part_of(times, settings.split_at) if cut is None else times >= cut
            for number, name in enumerate(names):
                own = samples.take(parts == number)
                sizes[name] += len(own.labels)
                writer.write(own, chunk.take(chunk.labels == 1), folder / f"{name}.parquet")
        writer.close()
        for name in (name for name in names if not sizes[name]):
            raise InputError(f"the split leaves no sample for `{name}`; choose another --split_at")
        writer.schema.save(folder / SCHEMA_FILE)
    return {"label_rate": label_rate(positives, sum(sizes.values())), **sizes}


def _read_events(settings: SequenceSettings) -> EventLog:
    source, labels = settings.open_input(), None
    if settings.label_from:
        rule = LabelRule(settings.label_from, source.sample())
        labels = Labels(rule.columns, rule.labels)
    elif label := settings.label:
        labels = Labels([label], lambda raw: cells.to_labels(raw[label]))
    columns = settings.user, settings.item, str(settings.time)
    return read_log(source, columns, labels, settings.memory_mb)


def _test_start(times: np.ndarray) -> np.generic:
    """Of a long log, by an even sample of its events."""
    some = np.sort(times[:: len(times) // _SAMPLED_TIMES + 1])
    cut = some[math.ceil((1 - _TEST_SHARE) * (len(some) - 1))]
    log.info("`test` starts at %s, which leaves it the last tenth of the events.", cut)
    return cut


def _item_columns(settings: SequenceSettings, ids: np.ndarray) -> dict[str, pa.Array]:
    if not settings.items:
        return {}
    source = Files(settings.items).open()
    columns = list(source.sample_of([settings.item, *settings.ignore]).columns)
    with within(source.name):
        require_columns([settings.item, *settings.ignore], columns)
    names = [n for n in columns if n and n not in (settings.item, *settings.ignore)]
    keys, table = read_by_id(source, settings.item, names, ID_RULE)
    with within(source.name):
        if (rows := keys.get_indexer(ids)).max() < 0:
            raise InputError(f"none of its {settings.item!r} occurs in the log")
    log.info("%s has a row for %.1f%% of the items.", source.name, 100 * np.mean(rows >= 0))
    found = {name: table[name].iloc[rows] for name in names}
    filled = {name: one.where((rows >= 0) & (one != b""), MISSING) for name, one in found.items()}
    return {
        name: pa.chunked_array([pa.array(one, pa.large_binary())]) for name, one in filled.items()
    }


class _Writer:
    def __init__(
        self, settings: SequenceSettings, user_names: pa.Array, by_item: dict[str, pa.Array]
    ) -> None:
        self._settings, self._files = settings, dict[Path, pq.ParquetWriter]()
        self._users = as_ids(user_names.combine_chunks())
        self._by_item = {name: as_ids(column.combine_chunks()) for name, column in by_item.items()}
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

    def write(self, samples: Timeline, past: Timeline, path: Path) -> None:
        begins, ends = history_bounds(samples, past, self._settings.max_history)
        row_groups = np.cumsum(ends - begins + 1) // _ROW_GROUP_IDS
        cuts = np.unique(row_groups, return_index=True)[1][1:]
        for at in np.split(np.arange(len(ends)), cuts) if len(ends) else ():
            table = self._table(samples.take(at), past, begins[at], ends[at])
            if path not in self._files:
                described = table.schema.with_metadata(schema_metadata(self.schema))
                self._files[path] = pq.ParquetWriter(path, described)
            self._files[path].write_table(table)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _table(
        self, samples: Timeline, past: Timeline, begins: np.ndarray, ends: np.ndarray
    ) -> pa.Table:
        stretches = Stretches(begins, ends)
        offsets, seen = stretches.offsets.astype(np.int32), past.items[stretches.places]
        columns = {
            self.schema.labels[0]: samples.labels,
            self._settings.user: self._users.take(samples.users),
            self._settings.time: samples.times,
        }
        for name, values in self._by_item.items():
            columns[name] = values.take(samples.items)
            columns[f"history_{name}"] = pa.ListArray.from_arrays(offsets, values.take(seen))
        return pa.table(columns)
