"""The manual's commands and examples work as they are written."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.manual.inputs import write_inputs
from tests.manual.pages import PAGES, ROOT, blocks
from zoo.artifacts.model_dir import ModelDir

# Ports that the pages name are free in a network of their own.
ALONE = ["unshare", "-Urn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_page_runs_without_a_warning_of_tensorflow(page, namespaces, request, tmp_path):
    environment = {name: one for name, one in os.environ.items() if not name.startswith("TF_")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    if any("$ZOO_DATA" in code for _, code in blocks(page)):
        environment["ZOO_DATA"] = str(request.getfixturevalue("real_data").resolve())
    write_inputs(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    command = [*ALONE, sys.executable, ROOT / "tests/manual/pages.py", page]
    with (tmp_path / "log").open("w") as log:
        options = {"stdout": log, "stderr": log, "cwd": tmp_path, "env": environment}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        status = process.wait(900)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    printed = (tmp_path / "log").read_text()
    assert status == 0, printed[-4000:]
    for noise in ("WARNING", "Warning:", "tensorflow/", "Traceback"):
        assert noise not in printed, printed[max(printed.index(noise) - 500, 0) :][:2000]


@pytest.mark.parametrize(
    ("page", "flags"),
    [
        ("own-model", ["--train=clicks.csv"]),
        ("tasks", ["--train=reviews.csv", "--label=stars", "--task=ordinal", "--epochs=1"]),
    ],
)
def test_a_script_of_ones_own_is_short_and_resumes_exactly(page, flags, tmp_path):
    script = next(code for _, code in blocks(f"docs/{page}.md") if code.startswith("# "))
    assert len(script.splitlines()) <= 30
    (tmp_path / "own.py").write_text(script)
    write_inputs(tmp_path)
    program = [sys.executable, "own.py"]
    train = [*program, "train", *flags, "--batch_size=4", "--checkpoint_steps=100"]

    def printed(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    with subprocess.Popen([*train, "--model_dir=cut"], cwd=tmp_path) as process:
        while not ModelDir(tmp_path / "cut").steps() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert "Resuming from step" in printed(*train, "--model_dir=cut").stderr
    printed(*train, "--model_dir=whole")
    cut, whole = (
        printed(*program, "predict", "--data=test.csv", f"--model_dir={name}").stdout
        for name in ("cut", "whole")
    )
    assert cut == whole and len(set(cut.split())) > 700
