import collections
import itertools
import json

import pytest

from zoo.data.corpus.indexed import Corpus


@pytest.fixture
def walk(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, **flags):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        done = cli("data walks", **{"output": "walks.txt"} | flags)
        if flags.get("fails") or "output" in flags:
            return done
        return [line.split() for line in (tmp_path / "walks.txt").read_text().splitlines()]

    return run


def test_walks_follow_the_edges_and_the_metapath(walk):
    files = {"a.tsv": "1\t1\n1\t2\n2\t2\n", "b.csv": "tag,movie\nx,1\ny,2.0\n"}
    given = {"edges": "user:movie=a.tsv,movie:tag=b.csv", "length": 9}
    walks = walk(files, metapath="user,movie,tag,movie,user", **given)
    assert collections.Counter(one[0] for one in walks) == {"user:1": 10, "user:2": 10}
    assert {"".join(token[0] for token in one) for one in walks} == {"umtmumtmu"}
    steps = {" ".join(sorted(pair)) for one in walks for pair in itertools.pairwise(one)}
    to_users = {"movie:1 user:1", "movie:2 user:1", "movie:2 user:2"}
    assert steps == to_users | {"movie:1 tag:x", "movie:2 tag:y"}
    assert walks == walk(files, metapath="user,movie,tag,movie", **given)
    assert walks != walk(files, metapath="user,movie,tag,movie", seed=1, **given)
    assert len({one[0] for one in walk(files, **given)}) == 6


@pytest.mark.parametrize(("weight", "shares"), [({"weight": 3}, [0.1, 0.9, 0]), ({}, [1 / 3] * 3)])
def test_a_step_follows_the_weights(weight, shares, walk):
    files = {"e": "# a star\nhub a 1\nhub b 9\nc hub 0\n"}
    walks = walk(files, edges="e", walks_per_node=100, length=101, **weight)
    ends = [b for one in walks for a, b in itertools.pairwise(one) if a == "node:hub"]
    found = [ends.count(f"node:{name}") / len(ends) for name in "abc"]
    assert found == pytest.approx(shares, abs=0.015)


@pytest.mark.parametrize(
    "text", [",source,target\n0,7,tea\n", "query,uid\ntea,7\n", "ts,user_id,query_text\n5,7,tea\n"]
)
def test_the_header_says_where_the_nodes_are(text, walk):
    assert set(walk({"e": text}, edges="user:query=e")[0]) == {"user:7", "query:tea"}


def test_ids_with_spaces_need_an_indexed_corpus(walk):
    files, edges = {"e.csv": 'user,query\nann,"red, dry wine"\n'}, "user:query=e.csv"
    assert "end --output in .idx" in walk(files, edges=edges, fails=True).err
    assert json.loads(walk(files, edges=edges, output="walks.idx").out)["tokens"] == 800
    assert Corpus("walks.idx").tokens == [b"user:ann", b"query:red, dry wine"]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("1,2\n\n3,4\n5\n", {}, "e, line 4: 1 cells, not 2"),
        ("a,b\n1,2\n\n3,\n", {}, "e, line 4: the b is missing"),
        ("1,2,1\n3,4,-1\n", {"weight": 3}, "e, line 2: '-1' is not a weight"),
        ("ts,uid,b\n1,2,3\n", {}, "name the two columns of the nodes a and b"),
        ('1\tx\n2\t"y\n3\tz\n', {}, "line 2: a quote is left open"),
        ("1,2\n", {"weight": "w"}, "no edge list has the column 'w'"),
        ("1,2\n", {"metapath": "a,a"}, "from a to a, and no edge does"),
        ("1,2\n", {"output": "e"}, "would overwrite the input"),
    ],
)
def test_a_mistake_is_named(text, flags, message, walk):
    assert message in walk({"e": text}, edges="a:b=e", fails=True, **flags).err
