"""The chief's hold on a cluster: TensorFlow's strategy and coordinator, and a watch on failures."""

import logging
import re
import socket
import time
from collections.abc import Callable, Collection
from concurrent import futures
from pathlib import Path
from threading import Thread
from typing import Any

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.internals import has_failed
from zoo.core.runtime import at_once
from zoo.embedding.table import HOST
from zoo.engine.cluster.roles import CHIEF, SERVER, WORKER, Role
from zoo.ops.library import kernels, plain_errors

log = logging.getLogger(__name__)
_QUIET_SECONDS, _FAILED_PROBES = 1.0, 3
_SIGNS_OF_LOSS = "remote_handle|context_id|unknown device|is neither a type of a primitive"


class LostTaskError(Exception):
    @classmethod
    def explains(cls, error: Exception) -> bool:
        kinds = tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError
        is_lost = isinstance(error, (cls, tf.errors.DeadlineExceededError, *kinds))
        return is_lost or bool(re.search(_SIGNS_OF_LOSS, str(error)))


class Cluster:
    def __init__(
        self, role: Role, folder: Path, is_synchronous: bool = False, staleness: int | None = None
    ) -> None:
        """Every process can reach `folder`."""
        self._role, self.folder = role, folder
        self.is_synchronous, self.staleness = is_synchronous, staleness
        self.workers, self.servers = (
            [f"/job:{job}/replica:0/task:{task}{HOST}" for task in range(len(role.addresses[job]))]
            for job in (WORKER, SERVER)
        )

    def connect(self, device: str = "cpu") -> None:
        """Before any op runs in this process."""
        for other in self._role.everyone():
            if other.job != CHIEF:
                _wait_for(other)
        logger = tf.get_logger()
        logger.addFilter(_plain_news)
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(self._role.addresses), task_type=CHIEF, task_id=0, rpc_layer="grpc"
        )
        try:
            strategy = tf.distribute.ParameterServerStrategy(resolver)
        except tf.errors.UnknownError:
            raise InputError(
                f"cannot listen at {self._role.address}; is the port in use?"
            ) from None
        self._coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        self._signs_of_life = at_once(_take_over, self.servers)
        cards = {one.name.partition("/device")[0] for one in tf.config.list_logical_devices("GPU")}
        have_cards = all(one.removesuffix(HOST) in cards for one in self.workers)
        if device == "gpu" and not have_cards:
            raise InputError("device is gpu, but not every worker sees a GPU")
        self.dense_device = "/device:GPU:0" if have_cards and device != "cpu" else HOST
        log.info("Connected. Workers: %d; servers: %d.", len(self.workers), len(self.servers))

    def on_each_worker(self, make: Callable[[], Any]) -> Any:
        """An argument for jobs: an iterator over what `make` gave, once, on the job's worker."""

        def dataset() -> tf.data.Dataset:
            return tf.data.Dataset.from_tensors(make()).repeat()

        traced = tf.function(dataset, autograph=False)
        return iter(self._coordinator.create_per_worker_dataset(traced))

    def schedule(self, function: Callable[..., tf.Tensor], *arguments: object) -> futures.Future:
        """Runs on the first worker that is free, and again if that one is lost."""
        with plain_errors():
            remote = self._coordinator.schedule(function, arguments)
        future: futures.Future = futures.Future()

        def fetch() -> None:
            while not future.done():
                try:
                    future.set_result(remote.get())
                except Exception as error:
                    if has_failed(remote):
                        future.set_exception(error)
                    time.sleep(0.1)  # Else its worker died with the result, and it runs again.

        Thread(target=fetch, daemon=True).start()
        return future

    def first_done(self, running: Collection[futures.Future]) -> futures.Future:
        """TensorFlow may take a lost server for a lost worker, and would then retry for ever."""
        failures = 0
        while failures < _FAILED_PROBES:
            done, _ = futures.wait(running, _QUIET_SECONDS, futures.FIRST_COMPLETED)
            for future in done:
                if future.exception():
                    with plain_errors():
                        self._coordinator.join()  # It raises the first error, not one that follows.
                        future.result()
                return future
            try:
                for variable in self._signs_of_life:
                    variable.read_value().numpy()
                failures = 0
            except (tf.errors.OpError, RuntimeError):
                failures += 1
        raise LostTaskError("a server does not answer")


def _take_over(server: str) -> tf.Variable:
    with tf.device(server):
        kernels().zoo_empty_all_tables()
        return tf.Variable(0)


def _wait_for(other: Role) -> None:
    host, _, port = other.address.rpartition(":")
    tell_at = time.monotonic() + 15
    while True:
        try:
            socket.create_connection((host.strip("[]"), int(port)), 5).close()
            return
        except OSError as error:
            if time.monotonic() >= tell_at:
                log.info("Waiting for %s at %s (%s)", other, other.address, error)
                tell_at += 60
            time.sleep(0.1)


def _plain_news(record: logging.LogRecord) -> bool:
    """TensorFlow logs pages on each failure, and errors reach us as exceptions anyway."""
    if lost := re.match(r"Worker /job:worker/\S+task:(\d+) failed", record.getMessage()):
        log.warning("warning: worker %s was lost; its job goes to the next that is free", lost[1])
    return not record.pathname.endswith("cluster_coordinator.py")
