"""Every way to score, or to go on training, says when ids are spelled otherwise than they were."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import small_model

NUMBERS = np.arange(1000) % 40
LOG = pd.DataFrame(
    {
        "y": NUMBERS % 2,
        "account": [f"01000000{n:02}" for n in NUMBERS],
        "city": [f"Köln{n}" for n in NUMBERS],
    }
)
ZEROS_LOST = LOG.assign(account=LOG["account"].astype(int))


@pytest.fixture(scope="module")
def model():
    model = small_model(zoo.Schema.infer(LOG))
    model.fit(LOG, verbose=0)
    return model


def test_known_ids_and_a_few_new_ones_get_no_warning(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        model.predict(LOG.assign(city=LOG["city"].where(NUMBERS > 9, "Oslo")))


@pytest.mark.parametrize("method", ["predict", "evaluate"])
@pytest.mark.parametrize("rows", [2, 1000])
def test_lost_zeros(method, rows, model):
    with pytest.warns(UserWarning, match="'account' 100%.*'0100000000' with other leading zeros"):
        getattr(model, method)(ZEROS_LOST[:rows], verbose=0)


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (lambda city: city + " ", "after trimming"),
        (lambda city: city.str.upper(), "after case folding"),
        (lambda city: city.str.normalize("NFD"), "after Unicode normalisation"),
        (lambda city: "x" + city, "If they are not new"),
    ],
)
def test_the_cause_is_named(change, hint, model):
    with pytest.warns(UserWarning, match=f"'city' 100%.*{hint}"):
        model.predict(LOG.assign(city=change(LOG["city"])))


def test_validation_and_a_warm_start(cli, tmp_path):
    for name, frame in (("a.csv", LOG), ("b.csv", ZEROS_LOST)):
        frame.to_csv(tmp_path / name, index=False)
    first = {"train": tmp_path / "a.csv", "valid": tmp_path / "b.csv", "model_dir": tmp_path / "a"}
    second = {"train": tmp_path / "b.csv", "init_checkpoint": tmp_path / "a"}
    for flags in (first, second | {"model_dir": tmp_path / "b"}):
        said = cli("lr train", **flags).err
        assert len(re.findall("b.csv: .*'account' 100%.*leading zeros", said)) == 1
