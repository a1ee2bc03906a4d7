"""Skip-gram's solver. A step is a block of windows, which on a cluster its worker draws."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.corpus.indexed import Corpus
from zoo.data.units import Order, Position
from zoo.embedding.sharding import on_servers
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Job, run_steps
from zoo.engine.executors import Executor
from zoo.engine.solver import BLOCKS_PER_WORKER, Solver
from zoo.engine.step import Step
from zoo.engine.trainable import Trainable
from zoo.ops.library import kernels
from zoo.solvers.skipgram.health import Watch
from zoo.solvers.skipgram.learning import Learner
from zoo.solvers.skipgram.noise import Sampling
from zoo.solvers.skipgram.windows import BlockReader, Places
from zoo.tasks.scored import Logs
from zoo.vectors.lexicon import Lexicon, read_lexicon, types_of

BLOCK_TOKENS = 1 << 20


class Text(NamedTuple):
    corpus: Corpus
    block_tokens: int
    epochs: int  # Over which the learning rate falls.


class _Model(Trainable, Protocol):
    lexicon: Lexicon
    executor: Executor


def default_block(tokens: int, workers: int) -> int:
    blocks = BLOCKS_PER_WORKER * (workers - 1)
    return min(tokens // blocks + 1, BLOCK_TOKENS) if blocks else BLOCK_TOKENS


class SkipGramSolver(Solver[Text]):
    def __init__(self, model: _Model) -> None:
        self._model, self._is_resumed = model, False

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._is_resumed = True

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        chosen = self._model.settings
        self._watch = Watch(self._model.embedder.tables[chosen.embed_size], chosen)
        return [self._watch]

    def begin(self, data: Text, cluster: Cluster | None) -> None:
        model, chosen = self._model, self._model.settings
        found, token_of = read_lexicon(
            data.corpus, model.lexicon, chosen.lowercase, chosen.min_count
        )
        sampling, workers = Sampling(found, chosen), model.executor.workers
        self._reader = BlockReader(data.corpus, token_of, sampling, chosen, data.block_tokens)
        self._learner = Learner(model.embedder, found.ids, sampling, chosen, data.epochs, workers)
        if not self._is_resumed:  # Else this text's tokens have their rows, and have been counted.
            share = found.counts.sum() / (found.counts.sum() + model.lexicon.counts.sum())
            self._learner.make_rows(model.lexicon.find(found.ids) < 0, share)
            model.lexicon += found
        pairs = self._reader.held_out_pairs()
        types = types_of(found.tokens[pairs.reshape(-1)]).codes.astype(np.int64)
        self._watch.watch(
            self._learner.keys, sampling, pairs, types[::2] * len(types) + types[1::2]
        )
        if cluster:
            self._share_with(cluster)

    def steps(self, order: Order, start: Position) -> Iterator[Step]:
        rate = self._model.optimizer.learning_rate
        for done, block in enumerate(self._reader.read(order, start.unit), start.unit + 1):
            yield Step(
                functools.partial(self._learner.step, block, rate), Position(order.epoch, done)
            )

    def _share_with(self, cluster: Cluster) -> None:
        reader, learner, rate = self._reader, self._learner, self._model.settings.learning_rate
        with on_servers(cluster.servers):  # From where each worker fetches them, once.
            self._stored = [tf.Variable(one) for one in (*learner.by_token, *reader.sampler_inputs)]

        def fetch() -> tuple[tf.Tensor, ...]:
            arrays, cut = [one.read_value() for one in self._stored], len(learner.by_token)
            return kernels().zoo_create_sampler(*arrays[cut:]), *arrays[:cut]

        def run(fetched: tf.data.Iterator, *places: tf.Tensor) -> tf.Tensor:
            sampler, *by_token = next(fetched)
            block, once = reader.draw(sampler, Places(*places)), tf.data.Dataset.range(1)
            return run_steps(
                once, lambda _: learner.step(block, rate, by_token), self._model.embedder.steps
            )

        self._fetched = cluster.on_each_worker(fetch)
        self._run = tf.function(run, autograph=False, reduce_retracing=True)

    def jobs(self, cluster: Cluster, order: Order, start: Position) -> Iterator[Job]:
        for block in range(start.unit, self._reader.blocks):
            places = map(tf.constant, self._reader.places(block, order))
            yield Job(self._run, [self._fetched, *places], Position(order.epoch, block + 1))

    def end_epoch(self, is_last: bool) -> Logs:
        return self._watch.figures()

    def end(self) -> None:
        self._is_resumed = False
        for name in ("_reader", "_learner", "_watch"):  # They are as large as the lexicon.
            vars(self).pop(name, None)

    def summary(self, logs: Logs, epoch: int) -> Logs:
        figures = {name: logs[name] for name in ("loss", "pair_auc", "moved")}
        return {"tokens": len(self._model.lexicon)} | figures
