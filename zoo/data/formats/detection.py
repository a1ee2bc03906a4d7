"""Tells a file's format from its first lines. Nothing here loads TensorFlow."""

import re
from pathlib import Path

from zoo.core.errors import InputError
from zoo.core.files import SIDE_ENDINGS, DataPath
from zoo.data.plain_text import NUMBER, Head, is_tfrecord

_LINES, _LONGEST = 200, 20_000
_FRAME = r".{2,3}\0[\x0a\x12\x1a]"  # A length of four bytes, and the first field of a message.
_LABEL = rf"({NUMBER}|(?i:true|false|yes|no))"
_END = r"\s*(#.*)?"
# A tag matches in one way only, or a line that fails at its end would take exponential time.
_TAG = r"([OBIMESLU]|[BIMESLU]-[^\s\x02]+|(?![BIMESLU]-)[^\s\x02]+-[BIMESLU])"
_TAGGED_VW = rf"({NUMBER} +){{0,2}}[^\s|,;]* ?(\|[^\s|]* [^|]*)+"
_ONLY_IN_GLUE = {"#1 String", "old_index"}  # Of MRPC's and STS-B's columns.
_ALSO_IN_GLUE = {"sentence1", "question1", "question"}
# The first that most lines match is taken.
_LINE_PATTERNS = {
    "xdl": r"[^|]*\|[^|]*\|(?=[^|]*@|\|[^|]*@)([^|@]+@[^|]*)?\|([^|@]+@[^|]*)?\|[^|]*\|[^|]*",
    "vw": rf"({_LABEL}( {NUMBER})? +'?[^\s|]* ?|'[^\s|]* ?)?\|.+",
    "libffm": rf"({_LABEL}\s+)?\d+:\d+:\S+(\s+\d+:\d+:\S+)*{_END}",
    "libsvm": rf"{_LABEL}\s+qid:.*|({_LABEL}\s+)?\d+:{NUMBER}(\s+\d+:[^\s:]+)*{_END}",
    "criteo": rf"({_LABEL}[\t,;])?(({NUMBER})?[\t,;]){{13}}(\w*[\t,;]){{25}}\w*",
    "din": rf"({_LABEL}\t)?([^\t\x02]+\t){{3}}[^\t]*\t[^\t]*",
    "paddlenlp": rf"[^\t]+\t{_TAG}(\x02{_TAG})+",
    "lac": rf"[^\t]+\t{_TAG}( {_TAG})+ ?",
}


def detect_format(path: DataPath) -> str:
    """`csv`, unless it is plainly another."""
    head = Head(path)
    text = head.text
    if _is_json_lines(text):
        return "jsonl"
    if re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', text):
        raise InputError(
            f"{path}: this is JSON, but not with one object on each line; save it as JSON Lines, "
            "as pandas's to_json(orient='records', lines=True) does"
        )
    if ".pb" in Path(str(path)).suffixes or (
        re.match(_FRAME, text, re.DOTALL) and not head.is_wide
    ):
        return "xdl_pb"
    lines = [line.strip("\r ") for line in text.split("\n", 4 * _LINES)[: 4 * _LINES]]
    filled = [line[:_LONGEST] for line in lines if line.strip() and not line.startswith("# ")][
        :_LINES
    ]
    if not filled:
        return "csv"
    if _is_glue(filled):
        return "glue"
    for name, pattern in _LINE_PATTERNS.items():
        bare = (line.replace('"', "") if name == "criteo" else line for line in filled)
        fits = [bool(re.fullmatch(pattern, _whole_words(line))) for line in bare]
        # A table's first line is its header, which fits no format of samples.
        is_headed = not fits[0] and (name in ("criteo", "din") or _is_header_of_bars(filled))
        if sum(fits) > len(fits) / 2 and not is_headed and (name != "din" or _is_din(filled)):
            return name
    if _is_tagged_vw(filled):
        return "vw"
    tagged = sum(
        bool(re.fullmatch(rf"\S+([ \t]+\S+)*[ \t]+{_TAG}", line))
        for line in filled
        if len(line) < 200
    )
    has_header = not re.search(rf"\s{_TAG}$", filled[0])
    return "conll" if tagged > 0.9 * len(filled) and not has_header else "csv"


def is_cola(line: str) -> bool:
    """The source of a sentence, its label, its author's mark such as `*`, and the sentence."""
    return bool(re.fullmatch(r"[\w-]+\t[01]\t[*?]*\t[^\t]* [^\t]*", line))


def _is_glue(lines: list[str]) -> bool:
    """A CSV writer's quotes all stand around cells, so a copy that one has saved is not GLUE's."""
    names = {*lines[0].split("\t")}
    quoted = [cell for line in lines for cell in line.split("\t") if '"' in cell]
    is_saved = quoted and all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in quoted)
    if is_cola(lines[0]):
        return 2 * sum(map(is_cola, lines)) > len(lines)
    spans_lines = any(line.count("\t") < lines[0].count("\t") for line in lines)
    is_known = names & _ONLY_IN_GLUE or (quoted and names & _ALSO_IN_GLUE)
    return bool(is_known) and len(names) > 3 and not (is_saved or spans_lines)


def _whole_words(line: str) -> str:
    return line.rpartition(" ")[0] or line if len(line) == _LONGEST else line


def _is_json_lines(text: str) -> bool:
    """A very long line may be cut off, so its end does not count."""
    lines = [line for line in text.split("\n", _LINES)[:_LINES] if line.strip()]
    starts = [bool(re.match(r'\s*\{\s*("[^"]*"\s*:|\})', line)) for line in lines]
    is_in_array = text.lstrip().startswith("[") and not starts[0]
    return 2 * sum(starts) >= len(lines) > 0 and not is_in_array


def _is_header_of_bars(lines: list[str]) -> bool:
    """Names between bars, and about as many cells in the other lines."""
    names = lines[0].removeprefix("|").split("|")
    has_width = sum(line.count("|") == lines[0].count("|") for line in lines) > len(lines) / 2
    is_named = all(re.fullmatch(r"[^@]*[^\W\d_][^@]*", name) for name in names)
    return len(names) > 1 and has_width and is_named


def _is_tagged_vw(lines: list[str]) -> bool:
    """Lines like `id1|f a b`, without labels. Unlike a header's names, the namespaces recur."""
    if sum(bool(re.fullmatch(_TAGGED_VW, line)) for line in lines) < 0.9 * len(lines):
        return False
    first, *others = ({*re.findall(r"\|([^\s|:]+)[^\s|]* +[^\s|]", line)} for line in lines)
    return bool(first) and 2 * sum(bool(first & one) for one in others) >= len(others)


def _is_din(lines: list[str]) -> bool:
    """Five names in a header would fit its pattern too."""
    is_sample = lines[0].count("\t") == 5 or "\x02" in lines[0]
    return is_sample and any("\x02" in line for line in lines)


def is_side_file(path: DataPath) -> bool:
    """LightGBM's, which stand beside a file of samples."""
    return str(path).endswith(SIDE_ENDINGS)


def evident_format(path: DataPath) -> str | None:
    """These win over a given format, so that a model trained on text also scores them."""
    with path.open("rb") as stream:
        head = stream.read(64)
    if str(path).endswith(".zoo") or head[12:].startswith(b'{"format": "sparse-zoo shard"'):
        return "shards"
    if head.startswith(b"PAR1"):
        return "parquet"
    return "tfrecord" if is_tfrecord(path) else None
