import gzip
import struct
import zlib

import pandas as pd
import pytest

import zoo
from tests.support import as_rows, read
from zoo.data.formats.xdl_pb2 import SampleGroup
from zoo.ops.ids import text_to_ids

XDL = "s1|u7|clicks@12:0.5,40;ad@9|price@3.5,1|0,1|1544094136\ns2|u7|ad@18446744073709551615||1,0|"


def rows_of(path, name, batch_size=100):
    files = zoo.Files(path, name)
    schema = zoo.Schema.infer(files)
    batches = read(files, schema, batch_size)
    return as_rows(batches, schema), batches


def test_xdl_text(tmp_path):
    long = ",".join(map(str, range(2000)))
    (tmp_path / "a").write_text(f"{XDL}\ns3|u8|ad@{long}||1,0|5")
    rows, _ = rows_of(tmp_path / "a", "xdl")
    none = {"clicks": [], "clicks_weights": [], "price": [None, None], "label_1": 0}
    assert rows == [
        {
            "clicks": [12, 40],
            "clicks_weights": [0.5, 1],
            "ad": [9],
            "price": [3.5, 1],
            "label_1": 1,
        },
        none | {"ad": [-1]},
        none | {"ad": list(range(2000))},
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("s|u|clicks@12:abc||0,1|", "'12:abc' has a value that is not a number"),
        ("s|u|clicks@1,,2||0,1|", "empty key"),
        ("s|u||price@1,,2|0,1|", "declared length"),
        ("s|u|ad@1;ad@2||0,1|", "'ad' is given twice"),
        ("s|u|ad@1:0.5||0,1|", "would be lost"),
        ("s|u|ad||0,1|", "not of the form name@values"),
        ("s|u|ad@1|0,1|", "has 6 parts"),
    ],
)
def test_bad_xdl_text_is_named(line, cause, tmp_path):
    (tmp_path / "good").write_text(XDL)
    (tmp_path / "bad").write_text(f"{XDL}\n{line}\n")
    schema = zoo.Schema.infer(zoo.Files(tmp_path / "good", "xdl"))
    with pytest.raises(zoo.InputError, match=f"bad, line 3: .*{cause}"):
        read(zoo.Files(tmp_path / "bad", "xdl"), schema)


def test_a_misspelt_xdl_feature_is_refused_in_training(tmp_path):
    (tmp_path / "a").write_text(XDL)
    schema = zoo.Schema([zoo.Feature("clics", "ids")], ["label_1"])
    with pytest.raises(zoo.InputError, match="did you mean 'clicks'"):
        read(zoo.Files(tmp_path / "a", "xdl"), schema, shuffle=True)


def field(number, value):
    """Protobuf's wire format, for values below 128 and messages below 16 kB."""
    if isinstance(value, float):
        return bytes([number << 3 | 5]) + struct.pack("<f", value)
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value) & 127 | 128, len(value) >> 7]) + value


def line(name, kind, values, refer=None):
    feature = field(1, kind) + field(2, name) + b"".join(field(3, value) for value in values)
    return field(1, field(1, feature) + (b"" if refer is None else field(2, refer)))


def chain(last_refer=1):
    labels = field(2, field(1, 1.0)) + field(2, field(1, struct.pack("<f", 0))) * 3
    ads = [line(b"ad", 1, [field(1, ad)], to) for ad, to in enumerate([0, 0, 1, last_refer])]
    queries = [line(b"query", 1, [field(1, 5 + n) + field(2, 0.5), field(1, 0)], 0) for n in (0, 1)]
    user = line(b"place", 2, [field(3, 1.0) + field(3, 2.0)])
    group = labels + field(3, b"".join(ads)) + field(3, b"".join(queries)) + field(3, user)
    return struct.pack("<I", len(group)) + group


@pytest.mark.parametrize("pack", [bytes, zlib.compress, gzip.compress])
def test_xdl_protobuf_with_a_chain_of_tables(pack, tmp_path):
    (tmp_path / "a").write_bytes(pack(chain() * 2))
    rows, batches = rows_of(tmp_path / "a", "xdl_pb", 2)
    shared = {"query_weights": [0.5, 1], "place": [1, 2]}
    group = [{"ad": [n], "query": [5 + n // 2, 0], "label": n == 0} | shared for n in range(4)]
    assert rows == group * 2
    assert [[t.row_of.numpy().tolist() for t in b.tables[1:]] for b in batches] == [
        [[0, 0]] * 2
    ] * 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (chain() + chain()[:-3], "record 2: .*cut short"),
        (zlib.compress(chain())[:-3], "cut short"),
        (chain(last_refer=2), "record 1: a line of table 0 refers to no line"),
        (XDL.encode(), "not XDL's protobuf format"),
    ],
)
def test_bad_xdl_protobuf_is_named(content, cause, tmp_path):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(zoo.InputError, match=cause):
        rows_of(tmp_path / "a", "xdl_pb")


def test_xdls_own_samples(real_data):
    with pytest.raises(zoo.InputError, match="older XDL schema"):
        rows_of(real_data / "formats/xdl_sample.pb", "xdl_pb")
    rows, (batch,) = rows_of(real_data / "formats/xdl_sample.txt", "xdl")
    assert [row["upv14"] for row in rows] == [[101, 102, 101]] * 4
    assert int(batch.tables[1].num_rows) == 1
    path = real_data / "formats/xdl_tdm.txt.gz"
    assert len(rows_of(path, "xdl", 1000)[0]) == len(
        gzip.decompress(path.read_bytes()).splitlines()
    )


def test_din_text(tmp_path):
    text = '1\t7\t"a b\t0\t0\x02"a b\t3\x024\n0\t7\t5\t0\t\t\n'
    (tmp_path / "a").write_text(text)
    (quoted,) = text_to_ids(['"a b']).numpy()
    first, second = rows_of(tmp_path / "a", "din")[0]
    assert first == {
        "label": 1,
        "user": [7],
        "item": [quoted],
        "category": [0],
        "history_items": [0, quoted],
        "history_categories": [3, 4],
    }
    assert second["history_items"] == []
    (tmp_path / "a").write_text(text + "0\t7\t5\t0\t1\x022\t3\n")
    with pytest.raises(zoo.InputError, match=r"line 3: column 'history_categories'.*not as long"):
        rows_of(tmp_path / "a", "din")


def test_list_columns_in_csv_are_told_from_text_with_commas(tmp_path):
    numbers = range(60)
    columns = {
        "genres": ["a|b" if n % 2 else "c" for n in numbers],
        "tags": [",".join(map(str, range(n, n + n % 4))) for n in numbers],
        "place": [f"{n}.5;0.25" for n in numbers],
        "title": [f"Film {n}, The" for n in numbers],
        "range": [f"[{n % 3},1k)" for n in numbers],
    }
    pd.DataFrame(columns | {"y": 0}).to_csv(tmp_path / "a.csv", index=False)
    found = [(f.kind, f.separator) for f in zoo.Schema.infer(tmp_path / "a.csv").features]
    assert found == [("ids", "|"), ("ids", ","), ("vector", ";"), ("id", "|"), ("id", "|")]
    with pytest.raises(zoo.InputError, match="'1,5' may be a number or a list"):
        zoo.Schema.infer({"price": ["1,5", "2"], "y": [0, 1]})


def test_a_declared_xdl_feature_may_be_too_rare_for_the_sample(cli, tmp_path):
    (tmp_path / "a").write_text(XDL)
    features = [zoo.Feature("ad", "ids"), zoo.Feature("rare", "ids")]
    zoo.Schema(features, ["label_1"]).save(tmp_path / "schema.yaml")
    flags = {"format": "xdl", "config": tmp_path / "schema.yaml", "group": "ad"}
    printed = cli("data convert", input=tmp_path / "a", output=tmp_path / "out", **flags)
    assert "'rare': it is rare or misspelt" in printed.err
    assert sorted(row["ad"] for row in rows_of(tmp_path / "out", None)[0]) == [[-1], [9]]


def test_the_vectors_of_sparse_values_are_not_dropped_silently(tmp_path):
    feature = {"type": 1, "name": b"ad", "values": [{"key": 7, "vector": [0.5, 1.5]}]}
    tables = [{"lines": [{"features": [feature]}]}]
    record = SampleGroup(labels=[{"values": [1]}], tables=tables).SerializeToString()
    (tmp_path / "a.pb").write_bytes(len(record).to_bytes(4, "little") + record)
    with pytest.raises(zoo.InputError, match="'ad' have vectors, which would be lost"):
        read(tmp_path / "a.pb", zoo.Schema([zoo.Feature("ad", "ids")], ["label"]))


def test_a_header_is_not_scored_as_a_din_sample(tmp_path):
    (tmp_path / "a").write_text("click\tuid\tmid\tcat\tmids\tcats\n1\tu\ti\tc\ta\tx\n")
    with pytest.raises(zoo.InputError, match="this is a header"):
        zoo.Files(tmp_path / "a", "din").open()
