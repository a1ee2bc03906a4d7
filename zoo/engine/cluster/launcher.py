"""`zoo launch`: a cluster of processes on this machine. It does not load TensorFlow."""

import contextlib
import ctypes
import logging
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

from zoo.core.errors import InputError
from zoo.core.remote import SCHEMES
from zoo.core.settings import Settings, setting
from zoo.engine.cluster.network import enter_private_network
from zoo.engine.cluster.roles import CHIEF, SERVER, WORKER, Role

log = logging.getLogger(__name__)
_SET_DEATH_SIGNAL = 1
# TensorFlow prints these on tidying up after a failed call, whatever its log level.
_GRPC_NOISE = re.compile(rb'WARNING: All log|W0000 .*remote tensor|Additional GRPC|:\{"created"')


@dataclass(frozen=True)
class LaunchSettings(Settings):
    workers: int = setting(2, "Processes that read samples and compute gradients.", minimum=1)
    ps: int = setting(1, "Parameter servers, which hold the rows and the weights.", minimum=1)
    gpus: tuple[str, ...] = setting((), "A card for each worker, as in 0,1. Not run on a GPU yet.")
    max_restarts: int = setting(20, "Of any one process; then the launch fails.", minimum=0)
    private_network: bool = setting(
        True, "TensorFlow's servers obey anyone who reaches them. False is for data on S3 or HDFS."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gpus and len(self.gpus) != self.workers:
            raise InputError(f"--gpus names {len(self.gpus)} cards for {self.workers} workers")


def launch_cluster(settings: LaunchSettings, command: Sequence[str]) -> int:
    """Returns the chief's exit status, or that of the process that failed."""
    if settings.private_network and any(one in word for word in command for one in SCHEMES):
        raise InputError("a private network cannot reach that data; pass --private_network=false")
    refusal = enter_private_network() if settings.private_network else "--private_network=false"
    if refusal:
        log.warning(
            "warning: the cluster has no private network (%s). Anyone who can reach this machine "
            "can run code as you until it ends",
            refusal,
        )
    addresses = iter(_free_addresses(1 + settings.workers + settings.ps))
    sizes = {CHIEF: 1, WORKER: settings.workers, SERVER: settings.ps}
    chief = Role({job: [next(addresses) for _ in range(n)] for job, n in sizes.items()}, CHIEF, 0)
    with contextlib.closing(_Supervisor(settings, command)) as supervisor:
        for role in chief.everyone():
            supervisor.start(role)
        return supervisor.watch(chief)


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{one.getsockname()[1]}" for one in held]


class _Supervisor:
    def __init__(self, settings: LaunchSettings, command: Sequence[str]) -> None:
        self._settings, self._command = settings, command
        self._running: dict[subprocess.Popen, Role] = {}
        self._starts: dict[str, int] = {}
        self._logs = selectors.DefaultSelector()
        self._errors_shown: set[bytes] = set()
        self._signal = 0

    def start(self, role: Role) -> None:
        card = self._settings.gpus[role.task] if role.job == WORKER and self._settings.gpus else ""
        own = {
            "TF_CONFIG": role.as_tf_config(),
            "CUDA_VISIBLE_DEVICES": card,
            "PYTHONUNBUFFERED": "1",
        }
        process = subprocess.Popen(
            self._command,
            env=os.environ | own | {"no_grpc_proxy": "127.0.0.1"},
            stdin=subprocess.DEVNULL,
            stdout=None if role.job == CHIEF else sys.stderr,
            stderr=subprocess.PIPE,
            start_new_session=True,  # So Ctrl-C spares the servers while the chief saves.
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_SET_DEATH_SIGNAL, signal.SIGKILL),
        )
        self._running[process], self._starts[str(role)] = role, self._starts.get(str(role), 0) + 1
        assert process.stderr
        self._logs.register(process.stderr, selectors.EVENT_READ, (role, bytearray()))
        log.info("[launch] %s is process %d", role, process.pid)

    def watch(self, chief: Role) -> int:
        def pass_on(number: int, frame: object) -> None:
            self._signal = number
            for process in (one for one, role in self._running.items() if role == chief):
                os.kill(process.pid, signal.SIGINT if number == signal.SIGINT else signal.SIGTERM)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        while True:
            self._show_logs(0.1)
            for process in [one for one in self._running if one.poll() is not None]:
                role, status = self._running.pop(process), process.returncode
                _end_group(process)
                if (role == chief and status >= 0) or 0 < status < 128:  # It would only fail again.
                    return status
                if self._signal:
                    return 128 + self._signal
                if status and self._starts[str(role)] > self._settings.max_restarts:
                    log.error(
                        "error: %s died %d times; see --max_restarts", role, self._starts[str(role)]
                    )
                    return 1
                if status:
                    log.warning(
                        "[launch] %s died of signal %d; restarting it", role, abs(status) % 128
                    )
                    self.start(role)

    def _show_logs(self, seconds: float) -> bool:
        ready = self._logs.select(seconds)
        for key, _ in ready:
            (role, pending), block = key.data, os.read(key.fd, 1 << 16)
            *lines, rest = bytes(pending + (block or b"\n" * bool(pending))).split(b"\n")
            pending[:] = rest
            for line in lines:
                # Every process finds a wrong flag.
                if line not in self._errors_shown and not _GRPC_NOISE.match(line):
                    sys.stderr.buffer.write(b"[%s] %s\n" % (str(role).encode(), line))
                if line.startswith(b"error: "):
                    self._errors_shown.add(line)
            if not block:
                stream: IO[bytes] = self._logs.unregister(key.fileobj).fileobj  # type: ignore[assignment]
                stream.close()
        sys.stderr.flush()
        return bool(ready)

    def close(self) -> None:
        for process in self._running:
            _end_group(process)
        while self._show_logs(0):
            pass
        self._logs.close()


def _end_group(process: subprocess.Popen) -> None:
    """With whatever it has started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
