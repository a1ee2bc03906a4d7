"""The settings of a model's commands."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.artifacts.versions import PRECISIONS
from zoo.core.errors import InputError
from zoo.core.files import PathLike, place_of
from zoo.core.settings import Settings, setting
from zoo.data.inputs import (
    VOCABULARY_HELP,
    DerivingSettings,
    EncodingSettings,
    Files,
    ReadingSettings,
    format_setting,
)
from zoo.data.targets import POSITIVE_HELP
from zoo.models.settings import SIMILARITIES, VECTOR_FORMATS
from zoo.solvers.settings import StoreSettings

_OPTIONAL = "Features that a request to `zoo serve` may leave out."
FILES = "Paths, globs or folders, joined by commas."


@dataclass(frozen=True)
class ProcessSettings(StoreSettings):
    """These may differ each time that a run is resumed or used."""

    model_dir: str = setting("", "The folder that holds the run; for `predict`, or an export.")
    threads: int = setting(0, "Threads to compute with; 0 uses every core.", minimum=0)
    device: str = setting("auto", "Where the dense part runs.", choices=["auto", "cpu", "gpu"])


@dataclass(frozen=True)
class DataSettings(ReadingSettings, ProcessSettings):
    def data_in(self, paths: Sequence[PathLike], format: str | None) -> Files:
        return self.files(paths, format, place_of(self.model_dir) / "bad_rows")

    def table_in(self, paths: Sequence[PathLike]) -> Files:
        return dataclasses.replace(self.data_in(paths, None), columns=())


@dataclass(frozen=True)
class CheckpointSettings(Settings):
    checkpoint_steps: int = setting(10_000, "Steps from one checkpoint to the next.", minimum=1)
    checkpoint_seconds: float = setting(1800.0, "Or this long, if that is sooner.", minimum=0)
    keep_checkpoints: int = setting(2, "The latest ones to keep, beside the best.", minimum=1)
    profile: bool = setting(False, "Trace the first steps into MODEL_DIR/profile, for TensorBoard.")


@dataclass(frozen=True)
class RowExportSettings(Settings):
    precision: str = setting("float32", "Of an export's rows.", choices=PRECISIONS)
    drop_below: int = setting(0, "Leave out the ids that fewer samples have held.", minimum=0)


@dataclass(frozen=True)
class OnlineSettings(RowExportSettings):
    settle_seconds: float = setting(
        5.0, "With --follow, a file must be unchanged for this long.", minimum=0
    )
    idle_seconds: float | None = setting(
        None, "With --follow, end after this long without anything new.", minimum=0
    )
    kafka_config: str = setting("", "A file of librdkafka's properties, as for TLS and SASL.")
    publish: str = setting("", "A folder to export versions and deltas to, for `zoo serve`.")
    publish_seconds: float = setting(300.0, "From one to the next; also at the end.", minimum=0)
    deltas_per_version: int = setting(
        100, "Then comes a full version; 0 for TensorFlow Serving.", minimum=0
    )
    keep_versions: int = setting(3, "Older ones are removed.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(Settings):
    """How a cluster's workers keep pace. A single process needs neither."""

    sync: bool = setting(False, "Each step sums the gradients of a batch from every worker.")
    staleness: int | None = setting(
        None, "Without --sync: the most steps that a worker may be ahead of another.", minimum=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sync and self.staleness is not None:
            raise InputError("with --sync no worker is ever ahead; leave out --staleness")


@dataclass(frozen=True)
class RunSettings(ClusterSettings, CheckpointSettings, ProcessSettings):
    train: tuple[str, ...] = setting((), f"The training data. {FILES}")
    shuffle: bool = setting(True, "False trains in the order of the files.")
    init_checkpoint: str = setting(
        "", "A run or checkpoint to start from, with its settings and schema."
    )


@dataclass(frozen=True)
class CorpusSettings(EncodingSettings, RunSettings):
    vocabulary: str | None = setting(None, VOCABULARY_HELP)
    epochs: int = setting(5, "Passes over the text.", minimum=1)
    batch_size: int | None = setting(
        None,
        "Tokens in a block of work. On one process, it changes only speed and memory.",
        minimum=1,
    )


@dataclass(frozen=True)
class PretrainingSettings(EncodingSettings, RunSettings):
    valid: tuple[str, ...] = setting((), "Held-out text, on which the best epoch is chosen.")
    epochs: int = setting(1, "Passes over the text, each with other masks.", minimum=1)
    batch_size: int | None = setting(None, "Samples in a step: 32, or 16 if few.", minimum=1)


@dataclass(frozen=True)
class TrainSettings(DerivingSettings, DataSettings, OnlineSettings, RunSettings):
    valid: tuple[str, ...] = setting((), "Validation data, on which the best epoch is chosen.")
    format: str | None = format_setting("Of the data; detected by default.")
    label: str | None = setting(None, "The label's column; for esmm and mmoe, several.")
    positive: str = setting("", POSITIVE_HELP)
    features: tuple[str, ...] = setting((), "The columns to use; all by default.")
    ignore: tuple[str, ...] = setting((), "Columns not to use.")
    add_features: tuple[str, ...] = setting((), "Columns to add to --init_checkpoint's features.")
    optional: tuple[str, ...] = setting((), _OPTIONAL)
    weight: str | None = setting(None, "The column of the sample weights.")
    group: str | None = setting(None, "The column of the group key, such as the user's id.")
    crosses: tuple[str, ...] = setting((), "Features to cross, as in user:ad,site:ad.")
    epochs: int | None = setting(
        None,
        "Passes over the data, at most. By default as many as help, or one over a large set.",
        minimum=1,
    )
    patience: int | None = setting(
        None,
        "Stop after this many epochs without a better one: 2, or 1 with --epochs; 5 for tagger.",
        minimum=1,
    )
    batch_size: int | None = setting(
        None, "By default as suits the model and the data's size.", minimum=1
    )
    follow: bool = setting(
        False,
        "Train once on each file or message that arrives in --train: folders, or kafka://HOST:PORT/TOPIC.",
    )

    @property
    def topic(self) -> str:
        """The URL, if --train is one of Kafka. It may list several brokers."""
        return (
            ",".join(self.train) if self.train[:1] and self.train[0].startswith("kafka://") else ""
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.follow and (self.epochs or 1) > 1:
            raise InputError("--follow makes one pass over each file, and takes no --epochs")
        if self.topic and not self.follow:
            raise InputError("a topic has no end, so --train=kafka://... needs --follow")
        if self.kafka_config and not self.topic:
            raise InputError("--kafka_config needs --train=kafka://HOST:PORT/TOPIC")
        if self.publish and Path(self.publish).resolve() == Path(self.model_dir).resolve():
            raise InputError("--publish must name another folder than --model_dir")


@dataclass(frozen=True)
class TuneSettings(TrainSettings):
    trials: int = setting(30, "How many to have in the end. A repeated command goes on.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in {"follow", "init_checkpoint"} & self.to_dict(defaults=False).keys():
            raise InputError(f"--{name} is for `train`; tune a new run, and pass on its best.yaml")


@dataclass(frozen=True, kw_only=True)
class OnClusterSettings(Settings):
    on_cluster: bool = setting(False, "Use the cluster in TF_CONFIG. `zoo launch` sets this.")


@dataclass(frozen=True)
class ScoringSettings(OnClusterSettings, DerivingSettings, DataSettings):
    data: tuple[str, ...] = setting((), f"The samples to score. {FILES}")
    format: str | None = format_setting("Of the data; as in training by default.")
    batch_size: int | None = setting(None, "It does not change the scores.", minimum=1)


@dataclass(frozen=True)
class EvalSettings(ScoringSettings):
    group: str | None = setting(None, "The column of the group key; as in training by default.")
    metrics: tuple[str, ...] = setting(
        (), "Others than the model's usual ones, such as ndcg@5,map,gauc."
    )
    baseline: str = setting("", "Another run or an export, to compare with on the same rows.")
    slice: str | None = setting(
        None, "A column for each of whose values the metrics are given too."
    )


@dataclass(frozen=True)
class ImportanceSettings(DerivingSettings, DataSettings):
    data: tuple[str, ...] = setting((), f"Labelled samples that it was not trained on. {FILES}")
    format: str | None = format_setting("Of the data; as in training by default.")
    metric: str | None = setting(None, "Such as auc or loss; by default the first of `eval`'s.")
    samples: int = setting(100_000, "About the most to use, from all over the data.", minimum=1)
    output: str = setting("", "The CSV file to write; standard output by default.")


@dataclass(frozen=True)
class PredictSettings(ScoringSettings):
    output: str = setting("", "The CSV file to write; standard output by default.")
    keep: tuple[str, ...] = setting((), "Columns to copy into the output.")
    explain: int = setting(0, "Also show this many history items that drew attention.", minimum=0)
    trace: bool = setting(
        False, "Also show each feature's value, key or bucket, and if it has a row."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.on_cluster and not self.output:
            raise InputError("a cluster may start over after a failure, so it needs --output=FILE")


@dataclass(frozen=True)
class DestinationSettings(Settings):
    output: str = setting("", "The folder to write the SavedModel to.")
    publish: str = setting("", "Or a folder to add its next numbered version to, for `zoo serve`.")
    delta: bool = setting(False, "With --publish, add a delta to the newest version instead.")
    vectors: tuple[str, ...] = setting(
        (), "FEATURE=FILE pairs: the vectors of all the ids that are new since training."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.output) == bool(self.publish):
            raise InputError(
                "give either --output=FOLDER, or --publish=FOLDER for numbered versions"
            )
        if self.delta and not self.publish:
            raise InputError("--delta needs --publish")
        for pair in (pair for pair in self.vectors if "=" not in pair):
            raise InputError(f"vectors: {pair!r} is not FEATURE=FILE")


@dataclass(frozen=True)
class ExportSettings(OnClusterSettings, DestinationSettings, RowExportSettings, ProcessSettings):
    """Where to write, and which rows in what precision."""

    optional: tuple[str, ...] = setting((), _OPTIONAL)
    join: tuple[str, ...] = setting(
        (), "KEY=FILE pairs: side tables to look features up in; as in training by default."
    )


@dataclass(frozen=True)
class WeightsSettings(DerivingSettings, DataSettings):
    output: str = setting("", "The CSV file to write; standard output by default.")
    data: tuple[str, ...] = setting((), "Samples from which to spell the ids that came as text.")
    format: str | None = format_setting("Of the data; as in training by default.")


@dataclass(frozen=True)
class VectorEvalSettings(EncodingSettings, ProcessSettings):
    data: tuple[str, ...] = setting((), f"Files of analogies or of rated pairs. {FILES}")
    analogy_tokens: int = setting(30_000, "Analogies use the most frequent tokens.", minimum=4)


@dataclass(frozen=True)
class SimilarSettings(EncodingSettings, ProcessSettings):
    query: str = setting("", "A token, such as user:42.")
    queries: str = setting("", "Or a file with a token on each line.")
    type: str | None = setting(None, "Find only tokens of this type, such as movie.")
    by: str | None = setting(
        None,
        "By default the probability for a --type other than the query's, else the cosine.",
        choices=SIMILARITIES,
    )
    top: int = setting(10, "How many to find for each query.", minimum=1)
    exclude: str = setting("", "A file of tokens to leave out: one on a line, or QUERY<tab>TOKEN.")
    output: str = setting("", "The CSV file to write; standard output by default.")


@dataclass(frozen=True)
class VectorsSettings(ProcessSettings):
    output: str = setting("", "The file to write, or the projector's folder.")
    format: str | None = setting(
        None, "By default binary for a name that ends in .bin, else text.", choices=VECTOR_FORMATS
    )
