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


@pytest.mark.parametrize(
    ("name", "solver", "l1", "l2", "objective"),
    [
        ("a9a.gz", "owlqn", 1, 0, 10558.723),
        ("a9a.gz", "lbfgs", 0, 1, 10529.563),
        ("farm_ads.train.gz", "owlqn", 1, 0, 507.305),
        ("farm_ads.train.gz", "lbfgs", 0, 1, 180.795),
    ],
)
def test_lr_reaches_liblinears_objective(name, solver, l1, l2, objective, cli, real_data, tmp_path):
    flags = {"solver": solver, "l1": l1, "l2": l2, "fit_intercept": False, "format": "libsvm"}
    printed = cli("lr train", train=real_data / "libsvm" / name, model_dir=tmp_path, **flags)
    assert json.loads(printed.out)["objective"] == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "files", "flags", "metric", "least"),
    [
        ("lr", "criteo/{}.tsv.gz", {"format": "criteo"}, "auc", 0.755),
        ("lr", "avazu/{}.csv.gz", {"label": "click", "ignore": "id"}, "auc", 0.685),
        ("rank", "mq2008/{}.txt.gz", {"format": "letor"}, "ndcg@10", 0.48),
    ],
)
def test_linear_models(model, files, flags, metric, least, cli, real_data, tmp_path):
    train, test = (real_data / files.format(part) for part in ("train", "test"))
    assert "warning" not in cli(f"{model} train", train=train, model_dir=tmp_path, **flags).err
    assert json.loads(cli(f"{model} eval", model_dir=tmp_path, data=test).out)[metric] >= least
