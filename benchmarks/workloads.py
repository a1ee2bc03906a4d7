"""The two generated workloads of the compression benchmark, for zoo and for stock TFRA."""

import abc
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import zoo
from benchmarks.harness import skewed_ranks

DIM = 16
ADAM = {"learning_rate": 0.001, "sparse_optimizer": "adam", "sparse_learning_rate": 0.001}
Arrays = dict[str, np.ndarray]
PADDING = -1


class Workload(abc.ABC):
    batch: int
    schema: zoo.Schema
    rows: int  # Room for the ids of a run, which both sides make beforehand.

    @abc.abstractmethod
    def generate(
        self, random: np.random.RandomState, users: int, samples: int
    ) -> tuple[Arrays, Arrays]:
        """The users' padded lists, and the samples' ids."""

    @abc.abstractmethod
    def zoo_model(self, compress: bool, store: str = "tfra") -> Any: ...

    @abc.abstractmethod
    def tfra_model(self) -> Any:
        """It takes the users' lists and then the samples' ids, in the order of `generate`."""

    def _data(self, per_user: int, steps: int) -> tuple[Arrays, Arrays, np.ndarray]:
        random, samples = np.random.RandomState(0), steps * self.batch
        lists, ids = self.generate(random, -(-samples // per_user), samples)
        chance = 0.3 + 0.2 * np.sin(next(iter(ids.values())))
        return lists, ids, (random.random_sample(samples) < chance).astype(np.float32)

    def write_shards(self, per_user: int, steps: int, flat: Path, compressed: Path) -> list[int]:
        """Returns the bytes of each."""
        from zoo.data.arrow import arrow_to_frame
        from zoo.data.formats.shard_file import ShardWriter
        from zoo.data.frame import encode_frames

        lists, ids, labels = self._data(per_user, steps)
        users = arrow_to_frame(pa.table({name: _unpadded(some) for name, some in lists.items()}))
        main = arrow_to_frame(pa.table(ids | {"label": labels}))
        row_of = np.arange(len(main), dtype=np.int32) // per_user
        sizes = []
        for folder, schema in ((flat, self.schema.flattened()), (compressed, self.schema)):
            writer = ShardWriter(folder, schema)
            writer.write(encode_frames(main, [(users, row_of)], schema, ()))
            writer.close()
            sizes.append(writer.bytes)
        return sizes

    def tfra_model_and_batches(self, per_user: int, steps: int) -> tuple[Any, Any]:
        from benchmarks import stock

        lists, ids, labels = self._data(per_user, steps)
        flat = [np.repeat(some, per_user, axis=0)[: len(labels)] for some in lists.values()]
        batches = stock.ready_batches(((*flat, *ids.values()), labels), self.batch)
        return stock.compiled(self.tfra_model(), tfra=True), batches


def _unpadded(lists: np.ndarray) -> pa.Array:
    offsets = np.r_[0, np.cumsum(np.sum(lists != PADDING, axis=1))].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, lists[lists != PADDING])


def _ids(random: np.random.RandomState, size: int, shape: Any, field: int) -> np.ndarray:
    """Skewed, spread over 63 bits as hashed ids are, and apart from those of other fields."""
    return (
        skewed_ranks(random, size, shape, 1.05) + (field << 32)
    ) * 0x1E3779B97F4A7C15 & 2**63 - 1


class Din(Workload):
    """Histories of 10 to 100 items with their categories, attention 80-40, head 200-80."""

    batch, rows = 1024, 600_000
    schema = zoo.Schema(
        (
            zoo.Feature("item"),
            zoo.Feature("category"),
            zoo.Feature("items", "sequence", "user", vocabulary="item"),
            zoo.Feature("categories", "sequence", "user", vocabulary="category"),
        ),
        ("label",),
    )

    def generate(
        self, random: np.random.RandomState, users: int, samples: int
    ) -> tuple[Arrays, Arrays]:
        used = np.arange(100) < random.randint(10, 101, (users, 1))
        seen, items = _ids(random, 10**6, used.shape, 0), _ids(random, 10**6, samples, 0)
        lists = {"items": seen, "categories": seen % 997 + 1}
        padded = {name: np.where(used, some, PADDING) for name, some in lists.items()}
        return padded, {"item": items, "category": items % 997 + 1}

    def zoo_model(self, compress: bool, store: str = "tfra") -> Any:
        sizes = {"embed_size": DIM, "attention_units": (80, 40), "hidden_units": (200, 80)}
        shape = {"attention_activation": "sigmoid", "activation": "dice", "softmax": True}
        options: Any = sizes | shape | ADAM | {"expected_rows": self.rows, "mba": 0}
        return zoo.models.DIN(self.schema, compress=compress, store=store, **options)

    def tfra_model(self) -> Any:
        from benchmarks import stock

        return stock.PaddedDin(DIM, self.rows, PADDING)


class Pooled(Workload):
    """10 user features of 50 ids, 10 ad ids, tower 128-64-32."""

    batch, rows = 2048, 1_200_000
    schema = zoo.Schema(
        (
            *(zoo.Feature(f"user_{number}", "ids", "user") for number in range(10)),
            *(zoo.Feature(f"ad_{number}") for number in range(10)),
        ),
        ("label",),
    )

    def generate(
        self, random: np.random.RandomState, users: int, samples: int
    ) -> tuple[Arrays, Arrays]:
        lists = {f"user_{n}": _ids(random, 10**5, (users, 50), n) for n in range(10)}
        return lists, {f"ad_{n}": _ids(random, 10**5, samples, 10 + n) for n in range(10)}

    def zoo_model(self, compress: bool, store: str = "tfra") -> Any:
        options: Any = {"arch": "dnn", "embed_size": DIM, "hidden_units": (128, 64, 32)} | ADAM
        return zoo.models.DeepCTR(
            self.schema, compress=compress, store=store, expected_rows=self.rows, **options
        )

    def tfra_model(self) -> Any:
        from benchmarks import stock

        return stock.PooledModel(DIM, self.rows)


WORKLOADS: dict[str, Workload] = {"din": Din(), "pooled": Pooled()}
