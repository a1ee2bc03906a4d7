"""`zoo inspect`: rows, memory, admissions and evictions, from a checkpoint's manifest."""

import tempfile
from pathlib import Path

from zoo.artifacts.checkpoint import Checkpoint, open_checkpoint
from zoo.core.settings import Json
from zoo.data.schema import Schema
from zoo.models.registry import load_model

_COLUMNS = ("rows", "bytes", "admitted", "refused_uses", "expired", "capped")


def inspect_tables(path: str) -> Json:
    checkpoint = open_checkpoint(path, verify=False)
    about = checkpoint.about
    if "vocabularies" not in about:  # Its manifest does not count them.
        with tempfile.TemporaryDirectory() as folder:
            load_model(checkpoint.path).save(Path(folder, "copy"))
            about = Checkpoint(Path(folder, "copy")).about
    features, found = Schema.from_dict(about["schema"]).features, {}
    for number, (name, tallies) in enumerate(about["vocabularies"].items()):
        counts = {
            dim: table["rows_by_vocabulary"][number] for dim, table in about["tables"].items()
        }
        rows = sum(one for dim, one in counts.items() if int(dim) > 0)  # Not statistics or vectors.
        found[name] = {
            "features": [f.name for f in features if f.vocabulary_name == name] or [name],
            "rows": rows,
            "bytes": sum(about["tables"][dim]["row_bytes"] * one for dim, one in counts.items()),
            "admitted": rows + tallies["expired"] + tallies["capped"],
            **tallies,
        }
    described = {
        "checkpoint": str(checkpoint.path),
        "model": about["model"],
        "step": about["steps"],
    }
    return described | {"vocabularies": found}


def as_text(report: Json) -> str:
    entries = {", ".join(one["features"]): one for one in report["vocabularies"].values()}
    totals = {name: sum(one[name] for one in entries.values()) for name in _COLUMNS}
    lines = [["feature", "rows", "MiB", "admitted", "refused uses", "expired", "capped"]]
    for name, one in [*entries.items(), ("(all)", totals)]:
        cells = [f"{one[n] / 2**20:,.2f}" if n == "bytes" else f"{one[n]:,}" for n in _COLUMNS]
        lines.append([name if name.isprintable() else repr(name), *cells])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    table = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in lines]
    return "\n".join(["{model} at step {step:,}, in {checkpoint}\n".format(**report), *table])
