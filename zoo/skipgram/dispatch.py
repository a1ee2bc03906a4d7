"""Skip-gram on a cluster: a task is a block, which its worker reads and draws."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from zoo.cluster.coordinator import Cluster
from zoo.cluster.dispatch import Dispatcher, Task, run_steps
from zoo.data.units import Order, Position
from zoo.embedding.sharding import on_servers
from zoo.ops.library import kernels
from zoo.skipgram.blocks import BlockReader, Places
from zoo.skipgram.learning import Learner


class BlockDispatcher(Dispatcher):
    def __init__(
        self,
        cluster: Cluster,
        reader: BlockReader,
        learner: Learner,
        steps: tf.Variable,
        rate: float,
    ) -> None:
        super().__init__(cluster, None)
        with on_servers(cluster.servers):  # From where each worker fetches them, once.
            self._stored = [tf.Variable(one) for one in (*learner.by_token, *reader.sampler_inputs)]

        def fetch() -> tuple[tf.Tensor, ...]:
            arrays, cut = [one.read_value() for one in self._stored], len(learner.by_token)
            return kernels().zoo_create_sampler(*arrays[cut:]), *arrays[:cut]

        def run(fetched: Any, *places: tf.Tensor) -> tf.Tensor:
            sampler, *by_token = next(fetched)
            block = reader.draw(sampler, Places(*places))
            return run_steps(
                tf.data.Dataset.range(1), lambda _: learner.step(block, rate, by_token), steps
            )

        self._reader, self._fetched = reader, cluster.on_each_worker(fetch)
        self._run = tf.function(run, autograph=False, reduce_retracing=True)

    def tasks(self, order: Order, start: Position) -> Iterator[Task]:
        for block in range(start.unit, self._reader.blocks):
            places = map(tf.constant, self._reader.places(block, order))
            yield Task(self._run, [self._fetched, *places], Position(order.epoch, block + 1))
