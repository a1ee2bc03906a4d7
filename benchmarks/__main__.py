import importlib
import json
import sys

from zoo.cli.flags import HELP_FLAGS, describe_flags, parse_flags
from zoo.core.errors import InputError

NAMES = (
    "deepctr",
    "export",
    "large_export",
    "compression",
    "lr",
    "lr_scale",
    "skipgram",
    "skipgram_scale",
    "graphs",
    "checkpoint",
    "online",
    "serving",
    "stream",
    "readers",
    "cluster",
    "cluster_quality",
    "quality",
    "models",
    "tune",
    "retrieval",
    "text",
    "limits",
)

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name not in NAMES:
        sys.exit(f"usage: python -m benchmarks {'|'.join(NAMES)} [--help]")
    benchmark = importlib.import_module(f"benchmarks.{name}")
    if set(arguments) & set(HELP_FLAGS):
        print(f"{benchmark.__doc__}\n\n{describe_flags([benchmark.Options])}", end="")
        sys.exit()
    try:
        options = benchmark.Options(**parse_flags(arguments, [benchmark.Options]))
    except InputError as error:
        sys.exit(f"error: {error}")
    print(json.dumps(benchmark.run(options)))
