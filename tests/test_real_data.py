"""The documented commands on public data, with default settings."""

import json
from pathlib import Path

import pytest

import zoo
from benchmarks import graphs, quality
from tests.support import embeddings

pytestmark = pytest.mark.slow
CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize(
    ("name", "suffix", "flags", "least_auc", "most_loss"),
    [
        ("criteo", "tsv", {"format": "criteo"}, 0.757, 0.455),
        ("criteo", "tsv", {"config": CONFIGS / "criteo.yaml", "epochs": 1}, 0.753, 0.460),
        ("avazu", "csv", {"label": "click", "ignore": "id", "epochs": 3}, 0.68, 0.425),
        ("avazu", "csv", {"config": CONFIGS / "avazu.yaml", "epochs": 1}, 0.67, 0.43),
    ],
)
def test_deepctr(name, suffix, flags, least_auc, most_loss, cli, real_data, tmp_path):
    train, test = (real_data / name / f"{part}.{suffix}.gz" for part in ("train", "test"))
    assert "warning" not in cli("deepctr train", train=train, model_dir=tmp_path, **flags).err
    found = json.loads(cli("deepctr eval", model_dir=tmp_path, data=test).out)
    assert found["auc"] >= least_auc
    assert found["log_loss"] <= most_loss


def test_census_trains_from_its_files_as_they_are(cli, real_data, tmp_path):
    folder, flags = real_data / "census", {"label": "income_50k", "positive": "50000+."}
    flags |= {"train": folder / "train.data.gz", "columns": folder / "columns.txt"}
    cli("deepctr train", model_dir=tmp_path, epochs=1, **flags)
    found = json.loads(cli("deepctr eval", model_dir=tmp_path, data=folder / "test.data.gz").out)
    assert (found["samples"], found["auc"] > 0.945) == (99_762, True)


def test_din(cli, real_data, tmp_path):
    train, test = (real_data / f"amazon_grocery/din_{part}.txt.gz" for part in ("train", "test"))
    cli("din train", train=train, format="din", epochs=1, model_dir=tmp_path)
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


def test_regression_and_multiclass(real_data):
    assert quality.movielens(seed=0, valid=False)["rating"]["rmse"] <= 0.89
    found = quality.airbnb(seed=0, valid=False)
    assert found["log_price"]["r2"] >= 0.65
    assert found["room_type"]["accuracy"] >= 0.89


def test_metapath2vec_tells_the_fields_of_papers(real_data, tmp_path):
    assert graphs.aminer(tmp_path, 0, with_peer=False)["zoo"] >= 0.78


def test_din_starts_from_the_vectors_of_a_graph(cli, real_data, tmp_path):
    ratings, walks = real_data / "movielens/ratings.csv.gz", tmp_path / "walks.idx"
    cli("data walks", edges=f"user:movie={ratings}", metapath="user,movie", output=walks)
    cli("skipgram train", train=walks, embed_size=16, model_dir=tmp_path / "graph")
    columns = {"user": "userId", "item": "movieId", "time": "timestamp", "max_history": 5}
    cli("data sequences", input=ratings, output=tmp_path / "samples", **columns)
    start = {"init_from": tmp_path / "graph", "init_type": "movie", "frozen": True}
    schema = zoo.Schema.load(tmp_path / "samples/_schema.yaml").with_feature("movieId", **start)
    schema.save(tmp_path / "din.yaml")
    flags = {"config": tmp_path / "din.yaml", "model_dir": tmp_path / "din", "epochs": 1}
    assert "of their uses" in cli("din train", train=tmp_path / "samples/test*", **flags).err
    vocabulary = schema["movieId"].vocabulary_name
    found = embeddings(zoo.load_model(tmp_path / "din"), vocabulary, [1])
    assert (found == zoo.load_model(tmp_path / "graph").vectors(["movie:1"])).all(axis=None)
