import gzip
import json
import struct

import numpy as np
import pytest

import zoo
from zoo.data.corpus import sentences
from zoo.data.corpus.indexed import Corpus
from zoo.data.corpus.sentences import open_corpus
from zoo.data.corpus.writer import narrowed
from zoo.data.units import Order
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.noise import Sampling
from zoo.solvers.skipgram.windows import PIECE, BlockReader
from zoo.vectors.lexicon import Lexicon, read_lexicon

TYPES = {1: "u1", 2: "i1", 3: "i2", 4: "i4", 5: "i8", 8: "u2"}


def write_foreign(stem, records, kind):
    lengths, dtype = np.array([len(one) for one in records]), np.dtype(TYPES[kind])
    offsets = (np.cumsum(lengths) - lengths) * dtype.itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, kind, len(records), 1)
    stem.with_suffix(".idx").write_bytes(
        header + lengths.astype("i4").tobytes() + offsets.astype("i8").tobytes() + bytes(8)
    )
    np.concatenate(records).astype(dtype).tofile(stem.with_suffix(".bin"))
    return stem.with_suffix(".idx")


def records_of(corpus):
    """Straight from the layout."""
    index, data = corpus.index.read_bytes(), corpus.data.read_bytes()
    kind, count = struct.unpack_from("<BQ", index, 17)
    lengths = np.frombuffer(index, "i4", count, 34)
    places = zip(lengths, np.frombuffer(index, "i8", count, 34 + 4 * count), strict=True)
    records = [np.frombuffer(data, TYPES[kind], *map(int, place)) for place in places]
    return [[corpus.tokens[value].decode() for value in one] for one in records]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("chunk", [16, 17, 10**6])
def test_a_record_is_a_line(pack, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(sentences, "_CHUNK_BYTES", chunk)
    text = " The\tcafé  is open \r\n\n" + "long line " * 20 + "\n  \nthe end"
    (tmp_path / "text").write_bytes(pack(text.encode("utf-8-sig")))
    corpus = open_corpus(tmp_path / "text", tmp_path / "corpus")
    assert records_of(corpus) == [line.split() for line in text.split("\n")]


@pytest.mark.parametrize(("tokens", "dtype"), [(256, "uint8"), (65536, "uint16"), (65537, "int32")])
def test_the_element_type_fits_the_values(tokens, dtype, tmp_path):
    corpus = open_corpus([range(tokens)], tmp_path / "corpus")
    assert corpus.dtype == dtype
    assert records_of(corpus) == [list(map(str, range(tokens)))]
    with pytest.raises(zoo.InputError, match="uint16 cannot hold the value 65536"):
        narrowed(np.array([1, 65536]), np.dtype("u2"))


@pytest.mark.parametrize("kind", TYPES)
def test_another_tools_corpus_trains(kind, tmp_path):
    index = write_foreign(tmp_path / "theirs", [[0, 2, 1], [2, 2]] * 5, kind)
    (tmp_path / "vocab.json").write_text(json.dumps({"b": 1, "a": 0, "c": 2}))
    for vocabulary, tokens in ((None, ["2", "0", "1"]), (tmp_path / "vocab.json", ["c", "a", "b"])):
        model = zoo.models.SkipGram(subsample=0)
        model.fit(index, vocabulary=vocabulary, verbose=0)
        assert model.vectors().index.tolist() == tokens


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bin", lambda b: b[:2005], r"\.bin, record 201: .*truncated"),
        (".bin", lambda b: b + b"\1", "record 500: .*the index is stale"),
        (".bin", lambda b: b[:3000] + b"\7" + b[3001:], "record 205: a wrong checksum.*record 308"),
        (".idx", lambda b: b[:42] + b"\x0b" + b[43:], "record 4: .*the index is damaged"),
        (".idx", lambda b: b[:-30], "cut short"),
        (".idx", lambda b: b"X" + b[1:], "not a corpus's index"),
        (".vocab", lambda b: b[: b.index(b"t30\n")], "record 4: the value 30 .*not the vocabulary"),
        (".vocab", lambda b: b.replace(b"t1\n", b"u1\n"), "fingerprints differ"),
        (".meta.json", lambda b: b[:-9], "is damaged"),
    ],
)
@pytest.mark.parametrize("command", ["data verify", "skipgram train"])
def test_damage_is_named(command, suffix, change, message, cli, tmp_path):
    lines = [[f"t{(10 * line + i) % 100}" for i in range(10)] for line in range(500)]
    index = open_corpus(lines, tmp_path / "corpus").index
    edit(tmp_path / f"corpus{suffix}", change)
    flags = {"input": index} if "data" in command else {"train": index, "model_dir": tmp_path / "r"}
    with pytest.raises(zoo.InputError, match=message) as caught:
        Corpus(index)
    assert str(caught.value) in cli(command, fails=True, **flags).err


def test_a_stale_index_of_the_same_length_is_caught(tmp_path):
    stale = open_corpus([["a"], ["b", "a"]], tmp_path / "corpus").index.read_bytes()
    open_corpus([["a", "b"], ["a"]], tmp_path / "corpus").index.write_bytes(stale)
    with pytest.raises(zoo.InputError, match=r"idx, record 1: .*stale"):
        Corpus(tmp_path / "corpus")


def test_values_that_wrapped_round_are_caught(tmp_path):
    (tmp_path / "vocab").write_text("".join(f"t{i}\n" for i in range(70_000)))
    for kind, message in ((8, "uint16 cannot hold the 70,000"), (3, "record 2: the value -25536")):
        index = write_foreign(tmp_path / "theirs", [[1, 2], [40_000, 69_000]], kind)
        with pytest.raises(zoo.InputError, match=message):
            Corpus(index, tmp_path / "vocab")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a é ü ö\nc ".encode() + b"\xff\n", "line 2: .*--encoding"),
        (gzip.compress(b"a b" * 99, mtime=0)[:-9], "cut short"),
    ],
)
def test_bad_text_is_named(content, message, tmp_path):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(zoo.InputError, match=message):
        open_corpus(tmp_path / "text", tmp_path / "corpus")
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


def test_an_epoch_has_each_token_once_and_no_held_out_pair(tmp_path):
    lines = np.split(np.arange(20 * PIECE), np.arange(7, 20 * PIECE, 13))
    corpus, settings = open_corpus(lines, tmp_path / "c"), SkipGramSettings(subsample=0)
    lexicon, token_of = read_lexicon(corpus, Lexicon.from_arrays(), False, 1)
    reader = BlockReader(corpus, token_of, Sampling(lexicon, settings), settings, 3 * PIECE)
    runs = []
    for block in reader.read(Order(True, 3), 0):
        distinct, tokens = block.tensors.distinct.numpy(), block.tensors.tokens.numpy()
        stretches = np.split(tokens, np.flatnonzero(tokens < 0))
        runs += [lexicon.ids[distinct[some[some >= 0]]] for some in stretches]
    assert sorted(np.concatenate(runs)) == list(range(20 * PIECE))
    line_of = {token: number for number, line in enumerate(lines) for token in line}
    run_of = {token: number for number, run in enumerate(runs) for token in run}
    assert all(len({line_of[token] for token in run}) <= 1 for run in runs)
    held = lexicon.ids[reader.held_out_pairs()]
    assert len(held) > 100
    assert all(line_of[a] == line_of[b] and run_of[a] != run_of[b] for a, b in held)
