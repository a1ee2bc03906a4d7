"""Finds the command, and turns a user's mistake into one message."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import metadata

from zoo.cli import retrieval_commands, skipgram_commands, t5_commands, tools
from zoo.cli.data_commands import data
from zoo.cli.demo import demo
from zoo.cli.flags import HELP_FLAGS
from zoo.cli.help import describe_commands
from zoo.cli.model_commands import model_program
from zoo.core.errors import (
    InputError,
    InstallError,
    NotLearningWarning,
    Stopped,
    TrainingError,
    unknown,
)
from zoo.core.memory import is_out_of_memory, out_of_memory
from zoo.core.runtime import leave_out_keras_3
from zoo.core.scratch import with_urls
from zoo.models.registry import MODELS
from zoo.models.settings import T5Settings
from zoo.solvers.settings import RetrievalSettings, SkipGramSettings

_OWN = {
    SkipGramSettings: skipgram_commands.COMMANDS,
    RetrievalSettings: retrieval_commands.COMMANDS,
    T5Settings: t5_commands.COMMANDS,
}
_TOOLS = {
    "data": (data, "inspect files, make shards, histories, walks or vectors, or verify a corpus"),
    "inspect": (tools.inspect, "show a model's rows, memory, admissions and evictions"),
    "report": (tools.report, "write a page of curves, slices and times on some runs"),
    "serve": (tools.serve, "serve exports and their deltas over REST and gRPC"),
    "rollout": (tools.rollout, "label served versions, and give a canary its share of the traffic"),
    "fold": (tools.fold, "fold an export's deltas into a new version"),
    "launch": (tools.launch, "train on a local cluster of workers and parameter servers"),
    "demo": (demo, "train, evaluate and export a model on a generated click log"),
}


def main(arguments: Sequence[str] | None = None) -> None:
    run_program(dispatch, arguments)


def dispatch(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in HELP_FLAGS:
        models = describe_commands({name: entry.summary for name, entry in MODELS.items()})
        others = describe_commands({name: summary for name, (_, summary) in _TOOLS.items()})
        print(
            f"zoo MODEL train|eval|predict|export|tune|importance|recommend [--help]\n{models}\n\n"
            f"zoo TOOL [--help]\n{others}"
        )
    elif name == "--version":
        print(f"sparse-zoo {metadata.version('sparse-zoo')}")
    elif name in MODELS:
        entry = MODELS[name]
        own = next((one for kind, one in _OWN.items() if issubclass(entry.settings, kind)), None)
        model_program(f"zoo {name}", entry.settings, entry.model_class, rest, own)
    elif name in _TOOLS:
        _TOOLS[name][0](rest)
    else:
        raise unknown("command", name, [*MODELS, *_TOOLS])


def _tune_our_process() -> None:
    gc.set_threshold(100_000)  # Searching TensorFlow's objects for cycles takes seconds.
    atexit.register(gc.freeze)
    if sys.argv[1:2] != ["launch"]:  # A user's script would inherit the choice.
        leave_out_keras_3()


class _WithUrls(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_urls(super().format(record))


def run_program(program: Callable[[Sequence[str]], None], arguments: Sequence[str] | None) -> None:
    log, handler = logging.getLogger("zoo"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_WithUrls())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if arguments is None:
        _tune_our_process()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NotLearningWarning)
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            program(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, InstallError, TrainingError, OSError) as error:
        log.error("error: %s", error)
        sys.exit(1)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        log.error("error: %s", out_of_memory())
        sys.exit(1)
    except KeyboardInterrupt as stop:
        log.error("\ninterrupted")
        sys.exit(128 + (stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT))
    finally:
        log.removeHandler(handler)
