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
from typing import Any

from zoo.cli import skipgram_commands
from zoo.cli.flags import HELP_FLAGS
from zoo.cli.help import describe_commands
from zoo.cli.model_commands import model_program
from zoo.errors import InputError, InstallError, NotLearningWarning, Stopped, TrainingError, unknown
from zoo.memory import is_out_of_memory, out_of_memory
from zoo.models.registry import MODELS
from zoo.runtime import import_name, leave_out_keras_3

_TOOLS = {
    "data": (
        "zoo.cli.data_commands:data",
        "inspect files, make shards, histories or walks, or verify a corpus",
    ),
    "inspect": ("zoo.cli.tools:inspect", "show a model's rows, memory, admissions and evictions"),
    "report": ("zoo.cli.tools:report", "write a page of curves, slices and times on some runs"),
    "serve": ("zoo.cli.tools:serve", "serve exports and their deltas over REST and gRPC"),
    "fold": ("zoo.cli.tools:fold", "fold an export's deltas into a new version"),
    "launch": ("zoo.cli.tools:launch", "train on a local cluster of workers and parameter servers"),
    "demo": ("zoo.cli.demo:demo", "train, evaluate and export a model on a generated click log"),
}


def main(arguments: Sequence[str] | None = None) -> None:
    _run(_dispatch, arguments)


def run_model(model: Any, arguments: Sequence[str] | None = None) -> None:
    """Gives a script the commands train, eval, predict, export and report.

    `model` is a subclass of `zoo.Model`, or the name of a built-in model.
    """
    if isinstance(model, str):
        _run(lambda rest: _dispatch([model, *rest]), arguments)
    else:
        _run(lambda rest: import_name("zoo.cli.tools:own_model")(model, rest), arguments)


def _dispatch(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in HELP_FLAGS:
        models = describe_commands({name: entry.summary for name, entry in MODELS.items()})
        tools = describe_commands({name: summary for name, (_, summary) in _TOOLS.items()})
        print(
            f"zoo MODEL train|eval|predict|export [--help]\n{models}\n\nzoo TOOL [--help]\n{tools}"
        )
    elif name == "--version":
        print(f"sparse-zoo {metadata.version('sparse-zoo')}")
    elif name in MODELS:
        entry = MODELS[name]
        own = skipgram_commands.COMMANDS if name == "skipgram" else None
        model_program(f"zoo {name}", entry.settings, lambda: import_name(entry.target), rest, own)
    elif name in _TOOLS:
        import_name(_TOOLS[name][0])(rest)
    else:
        raise unknown("command", name, [*MODELS, *_TOOLS])


def _tune_our_process() -> None:
    gc.set_threshold(100_000)  # Searching TensorFlow's objects for cycles takes seconds.
    atexit.register(gc.freeze)
    if sys.argv[1:2] != ["launch"]:  # A user's script would inherit the choice.
        leave_out_keras_3()


def _run(program: Callable[[Sequence[str]], None], arguments: Sequence[str] | None) -> None:
    log, handler = logging.getLogger("zoo"), logging.StreamHandler(sys.stderr)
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
