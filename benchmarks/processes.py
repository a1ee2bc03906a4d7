"""Times whole processes, from their start to their exit."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float
    peak_gib: float
    out: str
    err: str


def timed(*command: object) -> Finished:
    os.sync()  # An earlier process's writes must not slow this one.
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(words, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        finished = Finished(seconds, usage.ru_maxrss / 2**20, out.read(), err.read())
    if process.returncode:
        raise RuntimeError(
            f"{' '.join(words)} failed ({process.returncode}):\n{finished.err[-2000:]}"
        )
    return finished


def zoo_command(words: str, **flags: object) -> Finished:
    given = [f"--{name}={value}" for name, value in flags.items()]
    return timed(sys.executable, "-m", "zoo", *words.split(), *given)
