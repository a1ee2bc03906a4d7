"""The documented commands on public data, with default settings."""

import json
from pathlib import Path

import pytest

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize(
    ("name", "suffix", "flags", "least_auc", "most_loss"),
    [
        ("criteo", "tsv", {"format": "criteo"}, 0.753, 0.460),
        ("criteo", "tsv", {"config": CONFIGS / "criteo.yaml"}, 0.753, 0.460),
        ("avazu", "csv", {"label": "click", "ignore": "id"}, 0.67, 0.43),
        ("avazu", "csv", {"config": CONFIGS / "avazu.yaml"}, 0.67, 0.43),
    ],
)
def test_deepctr(name, suffix, flags, least_auc, most_loss, cli, real_data, tmp_path):
    train, test = (real_data / name / f"{part}.{suffix}.gz" for part in ("train", "test"))
    assert "warning" not in cli("deepctr train", train=train, model_dir=tmp_path, **flags).err
    found = json.loads(cli("deepctr eval", model_dir=tmp_path, data=test).out)
    assert found["auc"] >= least_auc
    assert found["log_loss"] <= most_loss


def test_din(cli, real_data, tmp_path):
    train, test = (real_data / f"amazon_grocery/din_{part}.txt.gz" for part in ("train", "test"))
    cli("din train", train=train, format="din", model_dir=tmp_path)
    assert json.loads(cli("din eval", model_dir=tmp_path, data=test).out)["auc"] >= 0.75
