"""Text in other encodings than UTF-8 gives the same ids, or a message that names `--encoding`."""

import gzip

import pytest
import tensorflow as tf

import zoo
from tests.support import as_rows, read

SCHEMA = zoo.Schema([zoo.Feature("city")], ["click"])
# The first bytes that are not ASCII come long after the part that is looked at.
LATE = "click,city\n" + f"0,{'Oslo' * 250}\n" * 300 + "1,北京\n1,上海\n"
EARLY = "click,city\n" + "1,北京\n0,上海\n0,广州\n1,深圳\n" * 50


def rows(path, content, **options):
    path.write_bytes(content)
    return as_rows(read(zoo.Files(path, **options), SCHEMA, 10**5), SCHEMA)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_gbk_with_an_ascii_start_is_refused_at_its_line_and_read_with_the_flag(pack, tmp_path):
    with pytest.raises(zoo.InputError, match=r"line 302.*--encoding"):
        rows(tmp_path / "a.csv", pack(LATE.encode("gbk")))
    found = rows(tmp_path / "b.csv", pack(LATE.encode("gbk")), encoding="gbk")
    assert found == rows(tmp_path / "c.csv", LATE.encode())


@pytest.mark.parametrize("encoding", ["gbk", "big5", "shift_jis", "euc_kr"])
def test_an_encoding_that_is_not_detected_is_never_silent(encoding, tmp_path):
    text = EARLY.replace("广州", "台北").replace("深圳", "南京")
    assert rows(tmp_path / "a.csv", text.encode(encoding), encoding=encoding) == rows(
        tmp_path / "b.csv", text.encode()
    )
    with pytest.raises(zoo.InputError, match="--encoding"):
        rows(tmp_path / "c.csv", text.encode(encoding))


def test_a_detected_encoding_is_announced(cli, tmp_path):
    (tmp_path / "a.csv").write_bytes(
        ("click,city\n" + "1,Besançon\n0,Köln\n" * 20).encode("cp1252")
    )
    assert "is read as cp1252" in cli(f"data inspect {tmp_path / 'a.csv'}").err


def test_bytes_keeps_the_ids_of_undecoded_text(tmp_path):
    found = rows(tmp_path / "a.csv", EARLY.encode("gbk"), encoding="bytes")
    assert found[0]["city"] == [tf.fingerprint(["北京".encode("gbk")]).numpy().view("i8").item()]


def test_an_unknown_encoding_is_refused(cli, clicks_csv):
    assert "no encoding 'gkb'" in cli(f"data inspect {clicks_csv}", encoding="gkb", fails=True).err
