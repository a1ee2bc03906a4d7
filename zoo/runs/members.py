"""What each process of a cluster does around a command: serve, or coordinate and start over."""

import contextlib
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

import tensorflow as tf

from zoo.artifacts import published_rows, sorted_runs  # noqa: F401 (a server runs their functions)
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError, TrainingError
from zoo.core.internals import register_py_func
from zoo.core.settings import Json
from zoo.engine.cluster.coordinator import Cluster, LostTaskError
from zoo.engine.cluster.roles import Role
from zoo.engine.cluster.worker_reading import offer_windows
from zoo.engine.executors import ClusterExecutor, Executor
from zoo.ops.library import has_tfra, kernels, tfra_kernels
from zoo.runs.settings import RunSettings

log = logging.getLogger(__name__)
_DISMISS = "zoo_dismiss"
_TRIES, _MOST_TRIES = "ZOO_RESTORES", 10
# Without pings, a call to a machine that has vanished waits for ever. Servers refuse faster ones.
_PINGS = (
    "grpc.keepalive_time_ms=310000,grpc.keepalive_timeout_ms=60000,"
    "grpc.http2.max_pings_without_data=0"
)


def _prepare() -> None:
    os.environ.setdefault("GRPC_FAIL_FAST", "use_caller")  # Or a lost worker would hang a call.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("TF_GRPC_DEFAULT_OPTIONS", _PINGS)
    kernels()
    if has_tfra():
        tfra_kernels()


def serve(role: Role, run: ModelDir | None = None) -> NoReturn:
    """As a worker or a parameter server, until the chief dismisses it.

    In training, the `run` says so: when it is finished, or has stopped following.
    """

    def record() -> Json:
        return run.read() if run and run.has_run else {}

    def dismiss() -> bool:
        dismissed.set()
        return True

    idle_since, dismissed = record().get("idle_since"), threading.Event()
    register_py_func(_DISMISS, dismiss)
    _prepare()
    offer_windows()
    try:
        server = tf.distribute.Server(role.addresses, role.job, role.task, "grpc")
    except tf.errors.OpError:
        raise InputError(f"cannot listen at {role.address}; is the port in use?") from None
    log.info("Ready at %s", role.address)
    while server and not record().get("finished") and record().get("idle_since") == idle_since:
        if dismissed.wait(1):
            time.sleep(1)  # For its answer to leave.
            break
    os._exit(0)  # At an ordinary exit, TensorFlow would wait for tasks that may have gone.


@contextlib.contextmanager
def executor_for(role: Role | None, run: ModelDir, settings: RunSettings) -> Iterator[Executor]:
    if not role:
        yield Executor()
        return
    _remove_sorted_runs(run)
    cluster = Cluster(role, run.path, settings.sync, settings.staleness)
    with _connected(cluster, run, settings.device):
        yield (Executor if settings.sync else ClusterExecutor)(cluster)


@contextlib.contextmanager
def cluster_for_one_command(role: Role, run: ModelDir, device: str) -> Iterator[Executor]:
    if any(run.path.glob(f"{sorted_runs.PREFIX}*")):
        with contextlib.suppress(InputError, OSError), run.locked():  # Unless it is being trained.
            _remove_sorted_runs(run)
    cluster = Cluster(role, run.path)
    with _connected(cluster, run, device):
        yield ClusterExecutor(cluster)
    for process in (*cluster.workers, *cluster.servers):
        with tf.device(process), contextlib.suppress(tf.errors.OpError):
            tf.raw_ops.PyFunc(input=[], token=_DISMISS, Tout=[tf.bool])[0].numpy()


def _remove_sorted_runs(run: ModelDir) -> None:
    for left_by_a_kill in run.path.glob(f"{sorted_runs.PREFIX}*"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)


@contextlib.contextmanager
def _connected(cluster: Cluster, run: ModelDir, device: str) -> Iterator[None]:
    _prepare()
    try:
        cluster.connect(device)
        yield
    except (LostTaskError, tf.errors.OpError) as error:
        _start_over(run, error)


def _start_over(run: ModelDir, error: Exception) -> NoReturn:
    """TensorFlow cannot take back a server that has lost its state, except in a new process."""
    cause = str(getattr(error, "message", error)).strip()
    step = str(max(run.steps(), default=0))
    last_step, _, tries = os.environ.get(_TRIES, ":0").partition(":")
    count = int(tries) + 1 if last_step == step else 1
    if not LostTaskError.explains(error):
        raise TrainingError(f"a task of the cluster failed: {cause[-1000:]}") from None
    if count > _MOST_TRIES:
        raise TrainingError(
            f"the cluster failed {count} times since step {step}; at last: {cause[-1000:]}"
        ) from None
    log.warning("warning: a task was lost with its state; restoring the cluster from step %s", step)
    sys.stdout.flush()
    os.execve(sys.executable, sys.orig_argv, os.environ | {_TRIES: f"{step}:{count}"})
