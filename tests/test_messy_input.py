"""Files as people save them give the samples of a clean one, or a message with the cause."""

import gzip
import json
import random

import numpy as np
import pandas as pd
import pytest

import zoo
from fuzz.stored import TARGETS, is_refused
from tests.support import as_rows, read
from zoo.core.settings import read_config
from zoo.data.formats.detection import detect_format
from zoo.prepare.edges import EdgeFile
from zoo.vectors.evaluation import _read_items

SCHEMA = zoo.Schema([zoo.Feature("home_city"), zoo.Feature("price", "number")], ["click"])
CLEAN = "click,home_city,price\n1,Köln,1.5\n0,Oslo,\n1,,1200.25\n"
HABITS = {
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": CLEAN.encode("latin-1"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": f"Clicks of March\n\n{CLEAN}",
    "empty rows": CLEAN.replace("\n0", "\n,,\n\n0"),
    "names": CLEAN.replace("click,home_city", "Click, Home City "),
    "padded": CLEAN.replace(",", ", "),
    "index": ",price,click,home_city\n0,1.5,yes,Köln\n1,N/A,no,Oslo\n2,1200.25,TRUE,",
    "two files in one": CLEAN.replace("\n0", "\nclick,home_city,price\n0"),
}


def saved(folder, content, name="data"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_changes_no_sample(habit, tmp_path):
    columns = {"click": [1, 0, 1], "home_city": ["Köln", "Oslo", None]}
    expected = as_rows(read(columns | {"price": [1.5, None, 1200.25]}, SCHEMA), SCHEMA)
    assert as_rows(read(saved(tmp_path, HABITS[habit]), SCHEMA), SCHEMA) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('y,a\n1,"1,234"\n0,"2,500"\n', "may be a number or a list"),
        ("y,user_id\n1,1.23457E+15\n0,7\n", "a spreadsheet has rounded"),
        ("y,a\n-1,x\n0,y\n1,z\n", "both 0 and -1"),
        (b"PK\x03\x04rest", "zip or Excel"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("s|g|a@1, 2||1|0\n", "holds a space or a quote"),
        (",".join(f"c{n}" for n in range(100_001)), "at most 100,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_is_refused(content, cause, tmp_path):
    with pytest.raises(zoo.InputError, match=cause):
        zoo.Schema.infer(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("1 3:1 9:0.5\n-1 2:1\n", "libsvm"),
        ("2 qid:1 1:0.5 # a\n", "libsvm"),
        ("1 0:3:1 1:9:1\n", "libffm"),
        ("1 'tag|user a b:2 |ad c\n", "vw"),
        ("s|g|a@1,2|d@0.5|1|0\n", "xdl"),
        ("1\tu\ti\tc\ta\x02b\tx\x02y\n", "din"),
        ("\t".join(["1", *"5" * 13, *"a" * 26]), "criteo"),
        ("Ann B-PER\nsings O\n", "conll"),
        ("text\tlabel\na\x02b\tP-B\x02P-I\nc\x02d\tO\x02O\n", "paddlenlp"),
        ("ab\tn-B n-I\n", "lac"),
        ("y,tags\n1,a|b\n0,c\n", "csv"),
        # These two would take a pattern that backtracks for ever.
        ("a\t" + "\x02".join(["P-B"] * 200) + "\tnote\n", "csv"),
        ("a\t" + " ".join(["S-B"] * 200) + " ?\n", "csv"),
    ],
    ids=lambda value: value[:12],
)
def test_the_format_is_detected(content, format, tmp_path):
    assert detect_format(saved(tmp_path, content)) == format


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_bad_rows_are_skipped_counted_and_saved(suffix, cli, clicks, tmp_path):
    frame, path = clicks.astype({"price": str}), tmp_path / f"log{suffix}"
    frame.loc[[5, 3000], "price"] = "=free"
    frame.to_csv(path, index=False) if suffix == ".csv" else frame.to_parquet(path)
    flags = {"train": path, "model_dir": tmp_path / "run", "epochs": 1}
    assert "more than --max_bad_rows=1" in cli("lr train", max_bad_rows=1, fails=True, **flags).err
    printed = cli("lr train", max_bad_rows=2, **flags).err
    assert "2 bad rows are skipped" in printed and "3,998 samples" in printed
    (listing,) = map(pd.read_csv, (tmp_path / "run/bad_rows").iterdir())
    assert (listing["line"] - (suffix == ".csv")).tolist() == [6, 3001]
    assert listing["text"].str.contains("=free").all()


def test_a_list_has_a_limit(tmp_path):
    schema = zoo.Schema([zoo.Feature("a", "ids")], ["y"])
    (batch,) = read(saved(tmp_path, "y,a\n1,7" + "|7" * (2**20 - 1)), schema)
    assert len(batch.tables[0].lists.values) == 2**20
    with pytest.raises(zoo.InputError, match=r"line 2.*more than"):
        read(saved(tmp_path, "y,a\n1,7" + "|7" * 2**20), schema)


def test_a_config_has_limits_and_keeps_its_text(tmp_path):
    assert read_config(saved(tmp_path, "a: 010\nb: é".encode("utf-16"))) == {"a": "010", "b": "é"}
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    for text, cause in (("a: " + "[" * 99, "nests over"), (f"a0: &a0 x\n{aliases}", "values")):
        with pytest.raises(zoo.InputError, match=cause):
            read_config(saved(tmp_path, text))


def test_an_edge_list_from_a_spreadsheet(tmp_path):
    text = "Ratings\nUser;Movie;Stars\n1;Up;3,5\n;;\n  \n2;Heat;4\n"
    edges = EdgeFile(saved(tmp_path, text), ("user", "movie"), None).edges("stars")
    assert (edges.ends[1].to_pylist(), edges.weights.tolist()) == (
        ["movie:Up", "movie:Heat"],
        [3.5, 4],
    )
    for bad, cause in (("3;Up;x", "line 7: 'x' is not a weight"), ("3;Up", "line 7: 2 cells")):
        with pytest.raises(zoo.InputError, match=cause):
            EdgeFile(saved(tmp_path, text + bad), ("user", "movie"), None).edges("stars")


def test_a_bad_first_rating_is_not_taken_for_a_header(tmp_path):
    assert _read_items(saved(tmp_path, 'a;b;mean\n"x y";z;7,5\n')) == [["x y", "z", 7.5]]
    with pytest.raises(zoo.InputError, match="line 1"):
        _read_items(saved(tmp_path, "a b NaN\nx z 7.5\n"))


def test_inspect_counts_and_names_the_suspects(cli, clicks, tmp_path):
    frame = clicks.assign(row=range(len(clicks)), stay=clicks["click"] * 9.5, tags="a|b")
    frame.to_csv(tmp_path / "log.csv", index=False)
    found = json.loads(cli(f"data inspect {tmp_path / 'log.csv'} --json").out)
    assert (found["format"], found["samples"]) == ("csv", len(frame))
    assert found["label_rate"]["click"] == pytest.approx(frame["click"].mean())
    features = found["features"]
    assert features["ad"]["distinct"] == frame["ad"].nunique()
    assert features["price"]["missing"] == pytest.approx(frame["price"].isna().mean(), abs=1e-4)
    assert features["tags"]["mean_length"] == 2
    doubts = {name: one["warning"][:8] for name, one in features.items() if "warning" in one}
    assert doubts == {"row": "looks li", "stay": "may leak"}


def test_scoring_warns_of_ids_that_are_spelled_otherwise(cli, clicks, clicks_csv, tmp_path):
    cli("lr train", train=clicks_csv, model_dir=tmp_path / "run", epochs=1)
    assert not cli("lr eval", model_dir=tmp_path / "run", data=clicks_csv).err
    clicks.assign(ad=clicks["ad"].str.upper()).to_csv(clicks_csv, index=False)
    assert "'ad' 100%" in cli("lr predict", model_dir=tmp_path / "run", data=clicks_csv).err


@pytest.mark.parametrize("target", TARGETS)
def test_a_changed_stored_file_is_read_or_plainly_refused(target, tmp_path):
    seeded = random.Random(0)
    refusals = [is_refused(target, tmp_path / "files", seeded.randbytes(4)) for _ in range(60)]
    assert 0 < sum(refusals) < len(refusals)


def test_a_manifest_that_hides_a_table_is_refused(tmp_path):
    assert is_refused("delta", tmp_path / "files", bytes.fromhex("f6f5fafe7a"))


@pytest.mark.parametrize(
    ("cells", "warns"),
    [(["12", "", "37.552"], True), (["12", "0.125", "37.552"], False), (["1.250", "3.125"], False)],
)
def test_points_that_may_mark_thousands_get_a_warning(cells, warns, recwarn, tmp_path):
    rows = (f"{at % 2}\t{cell}\n" for at, cell in enumerate(cells))
    (tmp_path / "log.tsv").write_text("click\tviews\n" + "".join(rows))
    zoo.Schema.infer(tmp_path / "log.tsv", "click")
    assert any("'views'" in str(one.message) for one in recwarn) == warns


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("click|user|email|city|site|ad\n" + "1|u1|a@b.org|Oslo|news|7\n" * 3, "csv"),
        ("user|first name|last name\nu1|Ann Lee|Bo Li\nu2|Jo Ng|Al Wu\n", "csv"),
        ("user| click| city\n" + "u1| 1| Oslo\n" * 20, "csv"),
        ("click | user | city\n" + "1 | u1 | Oslo\n" * 20, "csv"),
        ("click|user|email|other|7d|ad\n" + "1|u1|a@b.org|c@d.org|3|7\n" * 3, "csv"),
        ("id1 |f a b\nid2 |f c\n", "vw"),
        ("id1|f a b\nid2|f c\n", "vw"),
        ("#1|f a b\n#2|f c |g d\n", "vw"),
    ],
    ids=lambda value: value[:12],
)
def test_bars_of_a_table_are_told_from_xdls_and_vws(content, format, tmp_path):
    assert detect_format(saved(tmp_path, content)) == format


def test_a_vw_tag_may_start_with_a_hash(tmp_path):
    path = saved(tmp_path, "# a comment | in words\nid1|f 1 2\n#2|f 3\n'c|f 4\n")
    schema = zoo.Schema([zoo.Feature("ns_f", "ids")])
    rows = as_rows(read(zoo.Files(path, "vw"), schema), schema)
    assert [row["ns_f"] for row in rows] == [[1, 2], [3], [4]]


@pytest.mark.parametrize("kind", ["Feather", "NumPy", "binary"])
def test_a_format_that_is_not_read_is_named(kind, clicks, tmp_path):
    writers = {
        "Feather": clicks.to_feather,
        "NumPy": lambda path: np.save(path, np.arange(9)),
        "binary": lambda path: path.write_bytes(b"ab" + random.Random(0).randbytes(9000)),
    }
    writers[kind](path := tmp_path / "data.npy")
    with pytest.raises(zoo.InputError, match=f"this is .*{kind}"):
        zoo.Schema.infer(path)


def test_a_header_of_other_names_is_called_that(tmp_path):
    with pytest.raises(zoo.InputError, match=r"other names.*lacks 'home_city'.*has 'a', 'b', 'c'"):
        read(saved(tmp_path, CLEAN.replace("click,home_city,price", "a,b,c")), SCHEMA)


@pytest.mark.parametrize(
    "row",
    ["Total,,12.5", ",Grand Total,1", "---,---,", "-,-,", "Total,-,n/a", "(3 rows),,", "合计,,3"],
)
def test_a_row_that_is_no_sample_is_pointed_out_in_scoring(row, tmp_path):
    path, unlabelled = saved(tmp_path, f"Title\n{CLEAN}{row}\n"), SCHEMA.replace(labels=())
    with pytest.warns(UserWarning, match="line 6: .* looks like a total or a ruled line"):
        read(path, unlabelled, scoring=True)
    with pytest.warns(UserWarning, match="row 3: .* looks like a total or a ruled line"):
        read(pd.read_csv(path, skiprows=1), unlabelled, scoring=True)


def test_a_row_of_empty_cells_is_pointed_out_in_scoring(tmp_path):
    with pytest.warns(UserWarning, match="line 5: ',,' has only empty cells"):
        read(saved(tmp_path, f"{CLEAN},,\n"), SCHEMA.replace(labels=()), scoring=True)


def test_a_missing_column_is_shown_beside_all_that_there_are(tmp_path):
    with pytest.raises(zoo.InputError, match="no column 'price'; there are: 'id', 'home_city'"):
        read(saved(tmp_path, "id,home_city\n1,Oslo\n"), SCHEMA.replace(labels=()), scoring=True)


def test_a_brand_named_total_is_a_sample(tmp_path, recwarn):
    path = saved(tmp_path, "brand,home_city,price\nTotal,Oslo,1.5\n")
    read(path, SCHEMA.replace(labels=()), scoring=True)
    assert not [one for one in recwarn if one.category is UserWarning]
