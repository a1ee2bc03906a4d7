import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import zoo
from zoo.cli.main import main
from zoo.generated import click_log

gc.set_threshold(100_000)  # As `zoo` does: TensorFlow makes many objects, and few cycles.


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("ZOO_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no data in {folder}; set ZOO_DATA")
    return folder


@pytest.fixture(scope="session")
def namespaces():
    if not shutil.which("ip") or subprocess.run(["unshare", "-Urn", "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs iproute2 and namespaces")


@pytest.fixture(scope="session")
def clicks():
    return click_log(4000).drop(columns="chance")


@pytest.fixture(scope="session")
def schema(clicks):
    return zoo.Schema.infer(clicks, "click")


@pytest.fixture
def clicks_csv(clicks, tmp_path):
    clicks.to_csv(tmp_path / "clicks.csv", index=False)
    return tmp_path / "clicks.csv"


@pytest.fixture
def cli(capfd):
    """Runs `zoo WORDS --FLAGS` in this process, and returns what it printed."""

    def run(words, *, fails=False, **flags):
        capfd.readouterr()
        arguments = [*words.split(), *(f"--{name}={value}" for name, value in flags.items())]
        try:
            main(arguments)
            code = 0
        except SystemExit as stop:
            code = stop.code
        printed = capfd.readouterr()
        assert code == int(fails), printed.err
        return printed

    return run
