"""Fine-tuning against transformers on PyTorch, and the results of the text and image models."""

import functools
import gzip
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks import crossmedia
from benchmarks.harness import Figures, in_turn, median, ratio, real_data, steady_fit
from benchmarks.processes import zoo_command
from benchmarks.retrieval import KEEP_MEMORY
from zoo.core.settings import Settings, setting

PARTS = ("speed", "glue", "msra", "t5", "titles", "digits")
DISTILBERT, MULTILINGUAL = (
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
)
GLUE = {
    "MRPC": {"text": "#1 String,#2 String", "label": "Quality"},
    "STS-B": {"text": "sentence1,sentence2", "label": "score", "task": "regression"},
    "RTE": {"text": "sentence1,sentence2", "label": "label", "task": "multiclass"},
    "CoLA": {"text": "sentence", "label": "label"},
}
_BATCH, _HELD_OUT_LINES = 32, 3000


@dataclass(frozen=True)
class Options(Settings):
    parts: tuple[str, ...] = setting(PARTS[:1], "Which to run.", choices=PARTS)
    rounds: int = setting(3, "Of `speed`.", minimum=1)
    steps: int = setting(15, "Of `speed`; the first 5 are not timed.", minimum=6)
    float32: bool = setting(False, "`speed` also runs both without mixed precision.")
    peer_python: str = setting(sys.executable, "One that has torch and transformers.")
    tasks: tuple[str, ...] = setting(tuple(GLUE), "For `glue`.", choices=list(GLUE))
    sentences: int = setting(30_000, "Of MSRA's training file, drawn at random.", minimum=1)
    seeds: int = setting(5, "For `titles` and `digits`.", minimum=1)


def _pairs(steps: int) -> Any:
    return zoo.Files(real_data() / "glue/MRPC/train.tsv.gz").open().sample()[: steps * _BATCH]


def _our_speed(steps: int, is_mixed: bool) -> Figures:
    pairs = _pairs(steps)
    schema = zoo.Schema.infer(pairs, "Quality", text=GLUE["MRPC"]["text"])
    model = zoo.models.Bert(schema, encoder=DISTILBERT, mixed_precision=is_mixed)
    return steady_fit(model, pairs, _BATCH, batch_size=_BATCH, shuffle=False)


def _peer_speed(options: Options, mode: str) -> Figures:
    pairs = _pairs(options.steps).astype({"Quality": int})[["#1 String", "#2 String", "Quality"]]
    batches = [some.T.tolist() for some in np.split(pairs.to_numpy(), options.steps)]
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps({"encoder": DISTILBERT, "batches": batches}), file=file, flush=True)
        command = [options.peer_python, str(Path(__file__).with_name("transformers_peer.py"))]
        quiet = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        printed = subprocess.check_output(
            [*command, file.name, mode], env=os.environ | KEEP_MEMORY | quiet
        )
    return json.loads(printed)


def _speed(options: Options) -> dict[str, Any]:
    contenders, modes = {}, ["mixed", *["float32"] * options.float32]
    for mode in modes:
        contenders[f"zoo_{mode}"] = functools.partial(_our_speed, options.steps, mode == "mixed")
        contenders[f"peer_{mode}"] = functools.partial(_peer_speed, options, mode)
    results = in_turn(contenders, options.rounds)
    figures: dict[str, Any] = {"samples_per_s": {name: median(results, name) for name in results}}
    figures["vs_transformers"] = ratio(results, "zoo_mixed", *(f"peer_{one}" for one in modes))
    if options.float32:
        figures["float32_vs_transformers"] = ratio(results, "zoo_float32", "peer_float32")
    return figures


def _trained(name: str, test: Path, **flags: object) -> dict[str, Any]:
    """With the defaults, and no validation: the last epoch is what is tested."""
    with tempfile.TemporaryDirectory() as run:
        done = zoo_command(f"{name} train", model_dir=run, **flags)
        figures = json.loads(zoo_command(f"{name} eval", model_dir=run, data=test).out)
    figures |= {"seconds": round(done.seconds), "peak_gib": round(done.peak_gib, 1)}
    print(flags["train"], figures, file=sys.stderr, flush=True)
    return figures


def _glue(options: Options) -> dict[str, Any]:
    folders = {name: real_data() / "glue" / name for name in options.tasks}
    return {
        name: _trained(
            "bert",
            folder / "dev.tsv.gz",
            train=folder / "train.tsv.gz",
            encoder=DISTILBERT,
            **GLUE[name],
        )
        for name, folder in folders.items()
    }


def _text_of(name: str) -> str:
    return gzip.decompress((real_data() / name).read_bytes()).decode()


def _msra(options: Options) -> dict[str, Any]:
    sentences = _text_of("msra_ner/train.txt.gz").strip().split("\n\n")
    chosen = np.random.RandomState(0).permutation(len(sentences))[: options.sentences]
    with tempfile.NamedTemporaryFile("w") as file:
        print(*(sentences[at] for at in chosen), sep="\n\n", file=file, flush=True)
        test = real_data() / "msra_ner/test.txt.gz"
        figures = _trained("tagger", test, train=file.name, encoder=MULTILINGUAL, epochs=1)
    return {"msra": figures | {"share_of_file": round(len(chosen) / len(sentences), 3)}}


def _t5(options: Options) -> dict[str, Any]:
    lines = _text_of("text/news.txt.gz").splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.txt"), Path(folder, "test.txt")
        train.write_text("".join(lines[:-_HELD_OUT_LINES]))
        test.write_text("".join(lines[-_HELD_OUT_LINES:]))
        return {"t5": _trained("t5", test, train=train)}


def run(options: Options) -> dict[str, Any]:
    parts = {
        "speed": _speed,
        "glue": _glue,
        "msra": _msra,
        "t5": _t5,
        "titles": lambda _: crossmedia.titles(options.seeds),
        "digits": lambda _: crossmedia.digits(options.seeds),
    }
    return {name: one for part in options.parts for name, one in parts[part](options).items()}
