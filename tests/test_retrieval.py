"""What retrieval promises, on a two-tower model. test_contract.py has all three models."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import assert_same_model, served_lists
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.publishing import Publisher
from zoo.generated import view_log

VIEWS, ITEMS = view_log(500, items=160)
IS_LAST = ~VIEWS.duplicated("user", keep="last")
GENRES = VIEWS.merge(ITEMS).groupby("user")["genre"].first()
USERS = GENRES.rename("taste").reset_index()
NEW = pd.DataFrame({"item": ["=new, war", "é"], "genre": ["war", "music"], "price": [2.99, None]})
SMALL = {"embed_size": 16, "hidden_units": 16, "negatives": 32, "store": "flat"}


def events(views=VIEWS, **tables):
    return zoo.Events(views, "user", "item", "time", **tables)


def trained(views=VIEWS, **fit):
    given = events(views, items=ITEMS, users=USERS)
    schema = given.schema.with_feature("price", kind="number")
    model = zoo.models.TwoTower(schema, interests=2, **SMALL)
    model.fit(given, verbose=0, **{"epochs": 4} | fit)
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    trained().save(folder := tmp_path_factory.mktemp("retrieval") / "model")
    return folder


@pytest.fixture
def model(saved):
    return zoo.load_model(saved)


def test_the_metrics_equal_those_of_the_lists_that_recommend_writes(saved, cli, tmp_path):
    VIEWS.to_csv(tmp_path / "all.csv", index=False)
    VIEWS[~IS_LAST].sample(frac=1, random_state=0).to_csv(tmp_path / "past.csv", index=False)
    found = json.loads(cli("twotower eval", model_dir=saved, data=tmp_path / "all.csv").out)
    printed = cli("twotower recommend", model_dir=saved, data=tmp_path / "past.csv", top=50).out
    lists = pd.read_csv(io.StringIO(printed))
    assert list(lists) == ["user", "rank", "item", "score"] and len(lists) == 50 * len(USERS)
    assert lists.merge(VIEWS[~IS_LAST]).empty
    ranks = VIEWS[IS_LAST].merge(lists, how="left")["rank"]
    assert found["users"] == len(ranks)
    assert found["recall@10"] == pytest.approx((ranks <= 10).mean())
    assert found["recall@50"] == pytest.approx(ranks.notna().mean())
    assert found["ndcg@10"] == pytest.approx(
        (1 / np.log2(1 + ranks[ranks <= 10])).sum() / len(ranks)
    )
    assert found["coverage"] == lists[lists["rank"] <= 10]["item"].nunique() / len(ITEMS)

    counts, hits = VIEWS[~IS_LAST]["item"].value_counts(), []
    for _, own in VIEWS.groupby("user")["item"]:
        others, wanted = counts.drop(own.iloc[:-1]), counts.get(own.iloc[-1], 0)
        hits.append([(others >= wanted).sum() <= 10, (others > wanted).sum() < 10])
    least, most = np.mean(hits, axis=0)  # Ties may fall either way.
    assert least <= found["popular/recall@10"] <= most < found["recall@10"] / 3


def test_the_last_events_are_not_trained_on():
    swapped = VIEWS.copy()
    swapped.loc[IS_LAST, "item"] = np.roll(VIEWS["item"][IS_LAST], 1)
    assert_same_model(trained(epochs=1), trained(swapped, epochs=1))


def test_events_that_were_trained_on_are_noticed():
    with pytest.warns(UserWarning, match="100% of the known users, the model was trained on"):
        model = trained(epochs=1, validation_data=VIEWS)
    with pytest.warns(UserWarning, match="metrics are too high"):
        model.evaluate(VIEWS)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        (["genre=war", "genre = music", "price<5"], "genre in ['war', 'music'] and price < 5"),
        (
            ["item!=film-7", "genre=war", "price>=2.99"],
            "item != 'film-7' and genre == 'war' and price > 2",
        ),
        ("price=2.99", "2.9 < price < 3"),
    ],
)
def test_conditions_choose_among_the_same_scores(where, query, model):
    views = VIEWS[VIEWS["user"] < 20]
    whole = model.recommend(views, 999).merge(ITEMS).query(query).groupby("user").head(3)
    found = model.recommend(views, 3, where=where)
    assert found["item"].tolist() == whole["item"].tolist()
    np.testing.assert_allclose(found["score"], whole["score"], atol=1e-5)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("genre", "is not like genre=Drama"),
        ("colour=red", "have only item, genre, price"),
        ("price<cheap", "holds numbers"),
        ("genre<war", "take = or !="),
        ("genre=War", "no item meets genre=War"),
    ],
)
def test_a_wrong_condition_is_named(where, cause, model):
    with pytest.raises(zoo.InputError, match=cause):
        model.recommend(VIEWS, where=where)


def test_new_users_and_new_items_are_scored(model):
    views = VIEWS[VIEWS["user"].isin(GENRES.index[GENRES == "war"])].assign(
        user=lambda f: -f["user"]
    )
    found = model.recommend(events(views, items=NEW), 999, keep_seen=True)
    assert len(found) == views["user"].nunique() * (len(ITEMS) + 2)
    ranks = found.groupby("item")["rank"].median()
    assert ranks["=new, war"] < 40 < ranks["é"]
    assert {*model.similar("=new, war", 3).merge(ITEMS)["genre"]} == {"war"}


def test_items_in_another_spelling_are_refused(model):
    with pytest.raises(zoo.InputError, match=r"knows none of its items, such as 'FILM-"):
        model.recommend(VIEWS.assign(item=VIEWS["item"].str.upper()))


def test_a_table_with_two_rows_of_an_item_is_refused(model):
    with pytest.raises(zoo.InputError, match="rows 1 and 3 are both of the item '=new, war'"):
        model.describe(items=pd.concat([NEW, NEW[:1]]))


@pytest.mark.slow
def test_deltas_bring_new_items_and_changed_ones_to_an_export(model, tmp_path):
    views = VIEWS[VIEWS["user"] < 12]
    model.publish(tmp_path)
    base = LoadedExport(tmp_path / "1")
    model.describe(items=pd.concat([NEW, ITEMS[:1].assign(genre="war")]))
    assert model.publish(tmp_path, delta=True).name == "000001.npz"
    others, vectors, labels = (len(one) for one, _ in base.export.combined_deltas().rows.values())
    assert (others, labels) == (0, 3) and vectors < 40  # A few more may be rounded otherwise.
    model.fit(VIEWS[VIEWS["user"] < 3], epochs=1, verbose=0)
    assert model.publish(tmp_path, delta=True).name == "000002.npz"
    for export in (
        base.with_delta(base.export.combined_deltas()),
        LoadedExport(Publisher(tmp_path).fold()),
    ):
        tastes = tf.constant(USERS["taste"][:12].tolist())
        for options in ({}, {"where": ["genre=war", "price<9"], "keep_seen": True}):
            expected = model.recommend(views, 30, **options)
            found = served_lists(export.call, views, 30, taste=tastes, **options)
            pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
        assert {"=new, war", "film-0"} <= {*found["item"]}


def test_a_value_that_no_item_has_is_noticed(model):
    with pytest.warns(UserWarning, match="`genre!=War`: no item has"):
        found = model.recommend(VIEWS[:3], np.int64(999), where="genre!=War,genre!=music")
    assert {*found.merge(ITEMS)["genre"]} == {*ITEMS["genre"]} - {"music"}


def test_an_item_with_nothing_to_go_by_is_left_out(model):
    with pytest.warns(UserWarning, match="1 new items have no feature"):
        model.describe(items=pd.DataFrame({"item": ["blank"], "genre": [None], "price": [None]}))
    assert len(model.recommend(VIEWS[:3], 999, keep_seen=True)) == len(ITEMS)


def test_a_table_of_other_ids_is_refused():
    given = events(items=ITEMS.assign(item=ITEMS["item"].str.upper()), ignore=["price"])
    with pytest.raises(zoo.InputError, match="none of its items, such as 'film-"):
        zoo.models.TwoTower(given.schema, **SMALL).fit(given)


def test_a_run_goes_on_from_another_and_ids_keep_their_type(cli, tmp_path):
    views = VIEWS.assign(item=VIEWS["item"].str[5:].astype(int))
    views[views["item"] < 100].to_csv(tmp_path / "old.csv", index=False)
    views.astype({"item": float}).to_csv(tmp_path / "new.csv", index=False)
    flags = {"user": "user", "item": "item", "time": "time", "epochs": 1} | SMALL
    cli("twotower train", train=tmp_path / "old.csv", model_dir=tmp_path / "old", **flags)
    flags = {"init_checkpoint": tmp_path / "old", "model_dir": tmp_path / "new", "epochs": 1}
    cli("twotower train", train=tmp_path / "new.csv", **flags)
    found = zoo.load_model(tmp_path / "new").recommend(views[:3].astype({"user": str}), 999)
    assert {*found["user"]} == {"0"} and {*found["item"], *views["item"][:3]} == {*range(160)}
