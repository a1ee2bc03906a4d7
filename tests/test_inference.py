"""Inference is right, or says that it is unsure."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import as_rows, read

ROWS = 3000


def inferred(column, tmp_path, name="x", labels=None):
    """The feature, from a frame and from its CSV alike, and the warnings."""
    frame = pd.DataFrame(
        {name: column, "y": np.arange(len(column)) % 2 if labels is None else labels}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        features = [zoo.Schema.infer(data)[name] for data in (frame, tmp_path / "a.csv")]
    assert len({(one.kind, one.length) for one in features}) == 1, features
    return features[1], " ".join(str(one.message) for one in said)


def lists(items, longest=5):
    random = np.random.RandomState(0)
    return [random.choice(items, random.randint(1, longest), False).tolist() for _ in range(ROWS)]


NUMBERS, CODES = lists(range(50)), lists([f"N{n}" for n in range(20_000)], 9)
GENRES = lists(["drama", "comedy", "war", "crime", "sport"], 3)
WRITTEN = {
    "python": (NUMBERS, str),
    "numpy": (NUMBERS, lambda some: str(np.array(some))),
    "tuple": (NUMBERS, lambda some: str(tuple(some))),
    "python text": (GENRES, str),
    "json": (GENRES, json.dumps),
    "sql": (GENRES, lambda some: "{" + ",".join(some) + "}"),
    "spark": (GENRES, lambda some: "[" + ", ".join(some) + "]"),
    "bars in brackets": (NUMBERS, lambda some: f"[{'|'.join(map(str, some))}]"),
    "semicolons in brackets": (NUMBERS, lambda some: f"[{';'.join(map(str, some))}]"),
    "codes in brackets": (CODES, lambda some: f"[{' '.join(some)}]"),
    "numpy on several lines": (
        lists(range(10**9, 10**9 + 99), 40),
        lambda some: str(np.array(some)),
    ),
    "codes and spaces": (CODES, " ".join),
    "numbers and spaces": (NUMBERS, lambda some: " ".join(map(str, some))),
    "words and spaces": (lists([f"{a}{b}x" for a in "abcd" for b in "efgh"]), " ".join),
    "commas": (GENRES, ",".join),
    "commas and spaces": (GENRES, ", ".join),
    "codes and commas": (CODES, ",".join),
    "semicolons": (GENRES, "; ".join),
}


@pytest.mark.parametrize("way", WRITTEN)
def test_a_list_is_read_as_its_items_however_it_is_written(way, tmp_path):
    cells, write = WRITTEN[way]
    feature, said = inferred(list(map(write, cells)), tmp_path)
    schema, plain = zoo.Schema([feature]), zoo.Schema([zoo.Feature("x", "ids")])
    assert (feature.kind, said) == ("ids", "")
    assert as_rows(read(tmp_path / "a.csv", schema), schema) == as_rows(
        read({"x": cells}, plain), plain
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["New York", "Los Angeles", "York", "Not in universe"],
        ["(0,10]", "[10,100)", "500+"],
        ["(not set)", "(direct)"],
        [f"Jan {day}, 2024" for day in range(1, 30)],
        ["V27", "E888", *(str(500 + n / 10) for n in range(1, 10)), *map(str, range(20))],
        ["2024-03-01 12:00:00", "2024-03-02 13:00:00"],
        [f"{n} {m}" for n in range(300, 330) for m in range(1000, 1030)],
    ],
    ids=lambda cells: cells[0],
)
def test_other_text_stays_one_id(cells, tmp_path):
    feature, said = inferred(cells * 3, tmp_path)
    assert (feature.kind, said) == ("id", "")


@pytest.mark.parametrize("kind", [float, int, bool])
@pytest.mark.parametrize("as_list", [False, True])
def test_a_one_hot_array_is_a_vector(kind, as_list, tmp_path):
    rows = np.eye(3, dtype=kind)[np.arange(30) % 3]
    feature, _ = inferred(rows.tolist() if as_list else list(rows), tmp_path, "category")
    schema = zoo.Schema([feature])
    assert [
        row["category"] for row in as_rows(read(tmp_path / "a.csv", schema), schema)
    ] == rows.tolist()


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([[n % 4, 0, n % 3, 0] for n in range(99)], "`kind: vector` and `length: 4`"),
        ([[0.5], [0.25, 0.75]], "`weights`"),
        (np.random.RandomState(0).randint(500, size=[99, 5]).astype(float).tolist(), "bag of ids"),
        (["^".join(map(str, some)) for some in NUMBERS], "if it is a list"),
        ([f"c({', '.join(map(str, some))})" for some in NUMBERS], "a bracket in it"),
        ([f"{n} {n + 100}" for n in range(1, 99)] + ["7"], "if it is a list"),
        (["a|b|", "c|"], "if it is a list"),
        (["Berlin, Germany", "Paris, France"], "if it is a list"),
        (["[[1, 2], [3]]", "[[4]]"], "no flat list"),
        (["1.1", "1.10", "beta"], "are one number"),
        (np.random.RandomState(0).randint(500, size=ROWS), "unsure whether"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_doubt_is_said(cells, doubt, tmp_path):
    assert doubt in inferred(cells, tmp_path)[1]


def test_a_word_for_a_missing_list_is_no_item(tmp_path):
    feature, said = inferred(["[1, 7]", "[2]", "\\N"] * 9, tmp_path)
    assert (feature.kind, feature.padding, said) == ("ids", "\\N", "")


def test_an_array_that_numpy_shortened_is_refused(tmp_path):
    with pytest.raises(zoo.InputError, match="NumPy has shortened"):
        inferred([str(np.arange(2000))] * 2, tmp_path)


@pytest.mark.parametrize("stray", ["inf", "-Infinity", "#DIV/0!", "unknown"])
def test_decimals_with_failed_cells_are_numbers_whose_cells_are_refused(stray, tmp_path):
    feature, _ = inferred([stray if n % 12 == 11 else str(n / 7) for n in range(ROWS)], tmp_path)
    assert feature.kind == "number"
    with pytest.raises(zoo.InputError, match=r"line 13.*not a finite number"):
        read(tmp_path / "a.csv", zoo.Schema([feature]))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "id") for name in ("user", "item", "Movie", "candidate", "src_node")),
        *(
            (name, "number")
            for name in ("user_age", "n_items", "items_per_user", "lifetime", "time_on_site")
        ),
    ],
)
def test_a_name_tells_integers_apart(name, kind, tmp_path):
    feature, said = inferred(np.random.RandomState(0).randint(500, size=ROWS), tmp_path, name)
    assert (feature.kind, said) == (kind, "")


@pytest.mark.parametrize(("name", "kind"), [("clicks_by_user", "number"), ("price_plan", "id")])
def test_a_name_that_may_be_either_leaves_it_to_the_values(name, kind, tmp_path):
    random = np.random.RandomState(0)
    values = (
        random.geometric(0.05, ROWS) if kind == "number" else random.choice([101, 205, 7], ROWS)
    )
    assert inferred(values, tmp_path, name)[0].kind == kind


def test_the_labels_tell_ids_without_a_name(tmp_path):
    random = np.random.RandomState(0)
    values = random.randint(100, size=ROWS)
    for chances, kind in ((random.rand(100), "id"), (np.linspace(0, 1, 100), "number")):
        labels = 1 * (random.rand(ROWS) < chances[values])
        assert inferred(values, tmp_path, labels=labels)[0].kind == kind


def test_the_real_sets(real_data):
    names = (real_data / "census/columns.txt").read_text().split()
    census = pd.read_csv(real_data / "census/test.data.gz", names=names, skipinitialspace=True)
    kuairand = pd.read_parquet(real_data / "kuairand/log_0425_0430.parquet")
    for frame, numbers, ids in (
        (census, ["capital_gains", "stock_dividends", "age"], ["det_ind_code", "vet_benefits"]),
        (kuairand.sort_values("time_ms"), ["freshness_days"], ["tab"]),
    ):
        for known in (True, False):  # Without their names, the values must tell.
            columns = frame[numbers + ids]
            columns.columns = numbers + ids if known else [f"c{n}" for n in range(columns.shape[1])]
            schema = zoo.Schema.infer(columns.assign(y=np.arange(len(frame)) % 2))
            assert [f.kind for f in schema.features] == ["number"] * len(numbers) + ["id"] * len(
                ids
            )


def test_a_feature_with_one_usual_value_is_not_taken_for_the_users():
    random, user = np.random.RandomState(0), np.arange(ROWS) // 10
    frame = pd.DataFrame({"y": user % 2, "user": user, "is_vip": user % 150 == 0})
    frame["video_type"] = np.where(random.rand(ROWS) < 0.005, "AD", "NORMAL")
    tables = {f.name: f.table for f in zoo.Schema.infer(frame, group="user").features}
    assert tables == {"user": "user", "is_vip": "user", "video_type": "main"}


def test_convert_leaves_a_videos_columns_with_the_video(real_data, cli, tmp_path):
    folder = real_data / "kuairand"
    flags = {"input": folder / "log_0425_0430.parquet", "label": "is_click", "group": "user_id"}
    flags |= {"join": f"video_id={folder / 'video_features_basic_pure.csv.gz'}"}
    cli("data convert", features="user_id,video_id,video_type", output=tmp_path / "out", **flags)
    assert zoo.Schema.load(tmp_path / "out/_schema.yaml")["video_type"].table == "video_id"


@pytest.mark.parametrize(
    ("form", "kind"), [("%y%m%d%H", "id"), ("%Y%m%d%H", "id"), ("%j%H", "number")]
)
def test_calendar_hours_are_ids(form, kind):
    hours = pd.date_range("2014-10-21", periods=200, freq="h").strftime(form).astype("int64")
    frame = pd.DataFrame({"hour": np.tile(hours, 20), "y": np.arange(4000) // 200 % 2})
    assert zoo.Schema.infer(frame)["hour"].kind == kind
