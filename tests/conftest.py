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
# A test that names a bucket and has no mock must not reach a real store.
for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"):
    os.environ[name] = "http://127.0.0.1:9"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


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
def s3():
    """moto keeps its objects for the whole process, so each test uses names of its own."""
    from tests.mock_s3 import mock_s3

    with mock_s3() as store:
        yield store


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
