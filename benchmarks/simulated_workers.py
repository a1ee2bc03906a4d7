"""Many workers in one process: each block's changes reach the servers some blocks late."""

import collections
from collections.abc import Callable
from typing import Any
from unittest import mock

import tf_keras as keras

from zoo.embedding.sharding import ShardedTable, on_servers
from zoo.embedding.table import HOST
from zoo.engine.executors import Executor


def fit_with_workers(workers: int, make_model: Callable[[], Any], data: Any, **options: Any) -> Any:
    with on_servers([HOST] * 2):
        model = make_model()
    if hasattr(model, "compile_by_default"):
        model.compile(metrics=model.task.default_metrics(), run_eagerly=True)
    late, merge = collections.deque[Any](), ShardedTable.merge

    def deliver(leaving: int) -> None:
        while len(late) > leaving:
            merge(*late.popleft())

    def merge_late(*arguments: Any) -> None:
        late.append(arguments)
        deliver(workers - 1)

    with (
        mock.patch.object(ShardedTable, "merge", merge_late),
        mock.patch.object(Executor, "workers", workers),
    ):
        flush = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: deliver(0))
        model.fit(data, verbose=0, callbacks=[flush], **options)
    return model
