"""Ways to look inside batches and models."""

import gzip
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from zoo.data.formats.shard_file import ShardWriter
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.embedding.blocks import salt_of
from zoo.embedding.table import HOST
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.roles import Role
from zoo.ops.library import has_tfra
from zoo.ops.lists import IdLists

needs_tfra = pytest.mark.skipif(not has_tfra(), reason="TFRA has no wheel for this Python")
STORES = [pytest.param("tfra", marks=needs_tfra), "flat"]
STORED_RUNS = Path(__file__).with_name("stored") / "runs_v1"


def id_lists(lists, weights=None):
    flat = [value for one in lists for value in one]
    weights = None if weights is None else tf.constant([w for one in weights for w in one], "float")
    return IdLists.of(tf.constant(flat, tf.int64), [len(one) for one in lists], weights)


def read(data, schema, batch_size=1000, **order):
    return list(BatchReader(open_source(data), schema, batch_size).read(**order))


def as_rows(batches, schema):
    """A dict for each sample, with a list for each feature. A missing number is None."""
    rows = []
    for batch in batches:
        some = [{} for _ in range(int(batch.size))]
        for table, layout in zip(batch.tables, batch.layouts(schema), strict=True):
            values, offsets, weights = (part.numpy().tolist() for part in table.lists)
            size, numbers = int(table.num_rows), table.numbers.numpy()
            for sample, row in zip(some, table.expand(tf.range(size)).numpy(), strict=True):
                for number, feature in enumerate(layout.id_features):
                    span = slice(*offsets[number * size + row :][:2])
                    sample[feature.name] = values[span]
                    if feature.weights:
                        sample[feature.weights] = weights[span]
                for feature in layout.number_features:
                    own = numbers[row, layout.number_columns([feature])].tolist()
                    sample[feature.name] = [None if np.isnan(one) else one for one in own]
        for sample, labels in zip(some, batch.labels.numpy().tolist(), strict=True):
            sample.update(zip(schema.labels, labels, strict=False))
        rows += some
    return rows


def embeddings(model, vocabulary, ids):
    table = model.embedder.tables[model.embedder.dims[vocabulary]]
    return table.pull(np.array(ids, np.int64) ^ salt_of(vocabulary))[0].numpy()


def assert_same_model(one, other):
    for ours, theirs in zip(one.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def small_model(schema, **settings):
    return zoo.models.DeepCTR(schema, **{"embed_size": 4, "hidden_units": [8]} | settings)


def every_kind(samples=200):
    """A frame and a schema with each kind of feature, and with missing values in all."""
    random = np.random.RandomState(0)
    lengths = random.randint(0, 4, samples)
    frame = pd.DataFrame(
        {
            "user": random.choice(np.array(["a", "007", "7", str(2**53 + 1), None]), samples),
            "item": random.randint(-1, 6, samples),
            "seen": [random.randint(-1, 6, length).tolist() for length in lengths],
            "tags": [[f"t{tag}" for tag in random.randint(5, size=n)] for n in lengths[::-1]],
            "strength": [(random.randint(1, 9, n) / 4).tolist() for n in lengths[::-1]],
            "price": np.where(lengths == 1, np.nan, random.randint(400, size=samples) / 4),
            "place": [(random.randint(9, size=2) / 4).tolist() if n else [] for n in lengths],
        }
    )
    frame["click"] = (random.normal(frame["item"], 1) > 2).astype(int)
    features = [
        zoo.Feature("user", padding="a"),
        zoo.Feature("item"),
        zoo.Feature("seen", "sequence", vocabulary="item", combiner="concat", length=2),
        zoo.Feature("tags", "ids", weights="strength", combiner="sqrtn"),
        zoo.Feature("price", "number", buckets=4),
        zoo.Feature("place", "vector", length=2),
    ]
    return frame, zoo.Schema(features, ["click"])


def labelled_log(samples):
    """A label of each kind. All follow from the item, and the user is noise."""
    random = np.random.RandomState(0)
    item = random.randint(12, size=samples)
    colour = np.where(random.random_sample(samples) < 0.9, item, item + 1) % 3
    share = np.where(item % 2, 0.1, 0.9)
    return pd.DataFrame(
        {
            "item": item,
            "user": random.randint(5, size=samples),
            "weight": random.randint(1, 4, samples),
            "share": share,
            "click": random.binomial(1, share),
            "price": random.normal(50_000 + 1000 * item, 500).round(1),
            "visits": random.poisson(np.where(item % 2, 6, 0.5)),
            "colour": np.array(["red", "green", "blue"])[colour],
        }
    )


def as_request(frame):
    """The frame of `every_kind`, as an export takes it."""
    return {
        "user": frame["user"].fillna("").tolist(),
        "item": frame["item"].astype(str).tolist(),
        "seen": padded([list(map(str, one)) for one in frame["seen"]], ""),
        "tags": padded(frame["tags"], ""),
        "strength": padded(frame["strength"], 0),
        "price": frame["price"].tolist(),
        "place": padded(frame["place"], np.nan),
    }


def write_csv(frame, path, **options):
    def joined(cell):
        return "|".join(map(str, cell)) if isinstance(cell, list) else cell

    frame.astype(object).map(joined).to_csv(path, index=False, **options)
    return path


def records_of(frame):
    """Without the cells that are missing."""
    rows = frame.astype(object).to_dict("records")
    return [{n: one for n, one in row.items() if one is not None and one == one} for row in rows]


def write_json_lines(frame, path):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in records_of(frame)))
    return path


def as_example(row):
    example = tf.train.Example()
    for name, cell in row.items():
        items = cell if isinstance(cell, list) else [cell]
        items = [one.encode() if isinstance(one, str) else one for one in items]
        kind = {bytes: "bytes", float: "float"}.get(type(items[0]) if items else None, "int64")
        getattr(example.features.feature[name], f"{kind}_list").value.extend(items)
    return example.SerializeToString()


def write_examples(frame, path):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in records_of(frame):
            writer.write(as_example(row))
    return path


def write_shards(frame, schema, folder):
    writer = ShardWriter(folder, schema)
    for batch in read(frame, schema, 10**6):
        writer.write(batch)
    writer.close()
    return folder


def stored_export(name, folder, stored=STORED_RUNS):
    """A folder of versions, with the stored export unpacked as its first."""
    served = shutil.copytree(stored / f"{name}_export", folder / "served")
    graph = gzip.decompress((served / "1/saved_model.pb.gz").read_bytes())
    (served / "1/saved_model.pb").write_bytes(graph)
    return served


def stock_scores(export, **requests):
    """By loader and then by signature, from a process that imports neither zoo nor TFRA."""
    command = [sys.executable, Path(__file__).with_name("score_with_stock_tensorflow.py"), export]
    return json.loads(subprocess.check_output(command, input=json.dumps(requests).encode()))


def padded(lists, filler):
    longest = max(map(len, lists))
    return [[*one, *[filler] * (longest - len(one))] for one in lists]


def topic_sentences(count=8000):
    """Each keeps to one of ten topics. A token is `a:` or `b:`, its topic, and two digits."""
    random = np.random.RandomState(0)
    numbers = 100 * random.randint(10, size=[count, 1]) + random.randint(20, size=[count, 12])
    return [[f"{'ab'[number % 2]}:{number:03}" for number in one] for one in numbers.tolist()]


def zoo_process(words, *wrapper, **flags):
    command = [*wrapper, sys.executable, "-m", "zoo", *words.split()]
    command += [f"--{name}={value}" for name, value in flags.items()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def served_lists(call, views, top, where=None, keep_seen=False, **inputs):
    """What `call(signature, inputs)` gives the users of some views, as `recommend` has it."""
    histories = views.groupby("user")["item"].agg(lambda own: list(map(str, own)))
    rows = len(histories)
    inputs |= {"history": tf.constant(padded(histories, "")), "k": tf.fill([rows], top)}
    if where:
        inputs |= {
            "where": tf.constant([where] * rows),
            "keep_seen": tf.fill([rows], 1 * keep_seen),
        }
    answer = call("filtered" if where else "recommend", inputs)
    items, scores = np.asarray(answer["items"]), np.asarray(answer["scores"])
    users, ranks = np.nonzero(items != b"")
    found = {"item": [one.decode() for one in items[users, ranks]], "score": scores[users, ranks]}
    return pd.DataFrame({"user": histories.index[users], "rank": ranks + 1, **found})


def local_cluster(workers, folder=None, **pace):
    """Its workers and its two servers are all this process."""
    cluster = Cluster(Role({"worker": [], "ps": []}, "chief", 0), folder, **pace)
    cluster.workers, cluster.servers, cluster.dense_device = [HOST] * workers, [HOST] * 2, HOST
    cluster.schedule = ThreadPoolExecutor(1).submit
    return cluster
