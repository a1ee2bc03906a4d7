"""The settings of `zoo data`'s commands."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from zoo.core.errors import InputError
from zoo.core.files import SCHEMA_FILE, find_files, place_of, require_replaceable
from zoo.core.settings import Settings, setting
from zoo.data.inputs import VOCABULARY_HELP, EncodingSettings, ReadingSettings, format_setting
from zoo.data.names import as_spelled
from zoo.data.targets import POSITIVE_HELP, TASK_HELP

_S = TypeVar("_S", bound=Settings)
_FOR_TEXT, _FOR_IMAGES = "sentence-transformers/all-MiniLM-L6-v2", "google/vit-base-patch16-224"


@dataclass(frozen=True)
class LogSettings(ReadingSettings):
    required: ClassVar[tuple[str, ...]] = ("input", "output")

    input: tuple[str, ...] = setting((), "The log: paths, globs or folders, joined by commas.")
    output: str = setting("", "The folder to write.")
    format: str | None = format_setting("Of the log; detected by default.")
    label: str | None = setting(None, "The label's column, or the name for --label_from's.")
    label_from: str = setting("", "An SQL condition that makes the label, such as 'rating >= 4'.")
    time: str | None = setting(None, "The column of the time: numbers, or ISO dates and times.")
    split_at: tuple[str, ...] = setting(
        (), "The time at which `test` starts; or two, at which `valid` and `test` do."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.split_at) > 2:
            raise InputError("split_at: give one time or two")
        if self.split_at and not self.time:
            raise InputError("--split_at needs --time")

    def open_input(self) -> Any:
        return self.files(self.input, self.format, f"{place_of(self.output)}-bad_rows").open()

    def spelled_as(self: _S, columns: list[str]) -> _S:
        """With its columns' names as the log spells them."""
        one = {
            n: as_spelled(vars(self)[n], columns)
            for n in ("time", "weight", "group")
            if n in vars(self)
        }
        some = {
            n: [as_spelled(name, columns) for name in vars(self)[n]]
            for n in ("features", "ignore")
            if n in vars(self)
        }
        return self.from_dict(self.to_dict() | one | some)

    def check_output(self, *other_inputs: str) -> None:
        require_replaceable(self.output, SCHEMA_FILE, "the output of `zoo data`")
        for path in find_files([*self.input, *other_inputs]):
            if place_of(str(path)).resolve().is_relative_to(place_of(self.output).resolve()):
                raise InputError(f"--output={self.output} would delete the input {path}")


@dataclass(frozen=True)
class ConvertSettings(LogSettings):
    task: tuple[str, ...] = setting((), f"What the label is for: {TASK_HELP}")
    positive: str = setting("", POSITIVE_HELP)
    features: tuple[str, ...] = setting(
        (), "The columns to use. A side table of which none is named gives all."
    )
    ignore: tuple[str, ...] = setting((), "Columns not to use; KEY.COLUMN for a side table's copy.")
    weight: str | None = setting(None, "The column of the sample weights.")
    group: str | None = setting(None, "The column of the group key, such as the user's id.")
    regroup: bool = setting(True, "With --group, bring each group's samples together.")
    compress: bool = setting(True, "False stores flat samples.")
    join: tuple[str, ...] = setting((), "KEY=FILE pairs: side tables, with a row for each key.")
    keep: tuple[str, ...] = setting((), "Columns to store as text too, for `predict --keep`.")
    config: str = setting("", "A YAML file whose `schema` is used instead of an inferred one.")
    memory_mb: int = setting(2048, "For sorting and joining; the rest spills to disk.", minimum=64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.label_from and "," not in (self.label or ""):
            raise InputError("--label_from makes a binary label, and takes no --task")
        for pair in self.join:
            if "=" not in pair:
                raise InputError(f"join: {pair!r} is not KEY=FILE")

    def joins(self) -> list[list[str]]:
        return [pair.split("=", 1) for pair in self.join]


@dataclass(frozen=True)
class InspectSettings(ReadingSettings):
    required: ClassVar[tuple[str, ...]] = ("input",)

    input: tuple[str, ...] = setting(
        (), "Paths, globs or folders. They may also stand without the flag."
    )
    format: str | None = format_setting("Detected by default.")
    label: str | None = setting(None, "The label's column, if its name is not a usual one.")
    task: tuple[str, ...] = setting((), f"What the label is for: {TASK_HELP}")
    positive: str = setting("", POSITIVE_HELP)
    ignore: tuple[str, ...] = setting((), "Columns to leave out.")
    group: str | None = setting(None, "The group key, such as the user's id; by default the best.")
    json: bool = setting(False, "Print JSON instead of a table.")


@dataclass(frozen=True)
class SequenceSettings(LogSettings):
    required: ClassVar[tuple[str, ...]] = (*LogSettings.required, "time")

    user: str = setting("user_id", "The column of the user.")
    item: str = setting("item_id", "The column of the item.")
    items: str = setting(
        "", "A table with the item's column; each other one is an id with a history."
    )
    ignore: tuple[str, ...] = setting((), "Columns of that table not to use.")
    max_history: int = setting(100, "The most recent items to keep in a history.", minimum=1)
    negatives: int | None = setting(
        None, "To sample for each positive; 1 without a label, else 0.", minimum=0
    )
    seed: int = setting(0, "Seeds the negatives.", minimum=0)
    memory_mb: int = setting(512, "For sorting; the rest spills to disk.", minimum=64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ignore and not self.items:
            raise InputError("--ignore names columns of --items, which is not given")


@dataclass(frozen=True)
class WalkSettings(EncodingSettings):
    required: ClassVar[tuple[str, ...]] = ("edges", "output")

    edges: tuple[str, ...] = setting(
        (), "Edge lists with their nodes' types, as in user:movie=ratings.csv,movie:tag=tags.tsv."
    )
    output: str = setting("", "The text file to write; an indexed corpus if it ends in .idx.")
    metapath: tuple[str, ...] = setting(
        (), "The types that a walk visits in turn, as in user,movie,user. Without one, any."
    )
    weight: str | None = setting(
        None, "The column of the edges' weights: a name, or 3 for the third."
    )
    header: bool | None = setting(None, "Whether the lists have a header; detected by default.")
    walks_per_node: int = setting(10, "From each node of the metapath's first type.", minimum=1)
    length: int = setting(40, "Nodes in a walk.", minimum=2)
    seed: int = setting(0, "Seeds the walks.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for _, given in self.edge_lists():
            if Path(self.output).resolve() in find_files(
                Path(given).resolve() if Path(given).exists() else given
            ):
                raise InputError(f"--output={self.output} would overwrite the input")

    def edge_lists(self) -> list[tuple[tuple[str, str], str]]:
        """Each with the types of its two columns. A bare file's nodes have the type `node`."""
        lists = []
        for given in self.edges:
            typed = re.fullmatch(r"([^:=\s/]+):([^:=\s/]+)=(.+)", given)
            if not typed and "=" in given and not Path(given).exists():
                raise InputError(f"edges: {given!r} is not TYPE:TYPE=FILE")
            lists.append(((typed[1], typed[2]), typed[3]) if typed else (("node", "node"), given))
        return lists


@dataclass(frozen=True)
class VerifySettings(EncodingSettings):
    required: ClassVar[tuple[str, ...]] = ("input",)

    input: tuple[str, ...] = setting(
        (), "Indexed corpora: .idx files or folders. They may also stand without the flag."
    )
    vocabulary: str | None = setting(None, VOCABULARY_HELP)


@dataclass(frozen=True)
class EmbedSettings(ReadingSettings):
    required: ClassVar[tuple[str, ...]] = ("input", "id", "output")

    input: tuple[str, ...] = setting((), "A table with one row for each id.")
    format: str | None = format_setting("Of the table; detected by default.")
    id: str = setting("", "The column of the ids.")
    text: str = setting("", "The column of the texts.")
    image: str = setting("", "Or the column that names the image files.")
    encoder: str = setting(
        "",
        f"A name on the Hugging Face hub, or a folder. By default {_FOR_TEXT}, or {_FOR_IMAGES}.",
    )
    output: str = setting("", "The file to write: Parquet, or word2vec's for .txt, .vec or .bin.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.text) == bool(self.image):
            raise InputError("give either --text=COLUMN or --image=COLUMN")
        if self.output and Path(self.output).is_dir():
            raise InputError(f"--output={self.output} is a folder; name a file")
        if self.input and Path(self.output).resolve() in [
            Path(str(one)).resolve() for one in find_files(self.input)
        ]:
            raise InputError(f"--output={self.output} would overwrite the input")

    @property
    def chosen_encoder(self) -> str:
        return self.encoder or (_FOR_TEXT if self.text else _FOR_IMAGES)
