"""The built-in models by name, without loading TensorFlow."""

from typing import TYPE_CHECKING, Any, NamedTuple

from zoo.errors import InputError
from zoo.files import PathLike
from zoo.models.settings import (
    CommonSettings,
    DeepCTRSettings,
    DIENSettings,
    DINSettings,
    ESMMSettings,
    LRSettings,
    MMoESettings,
    RankSettings,
    SkipGramSettings,
    TaggerSettings,
)
from zoo.runtime import import_name

if TYPE_CHECKING:
    from zoo.models.base import Model


class Entry(NamedTuple):
    target: str
    settings: type[CommonSettings]
    summary: str


MODELS = {
    "deepctr": Entry(
        "zoo.models.deepctr:DeepCTR",
        DeepCTRSettings,
        "click-through rate: DNN, Wide & Deep, FM, DeepFM, DCN V2",
    ),
    "din": Entry("zoo.models.din:DIN", DINSettings, "attention over a user's history"),
    "dien": Entry(
        "zoo.models.dien:DIEN", DIENSettings, "how a user's interest evolves over a history"
    ),
    "esmm": Entry(
        "zoo.models.esmm:ESMM", ESMMSettings, "click and conversion over all impressions"
    ),
    "mmoe": Entry(
        "zoo.models.mmoe:MMoE", MMoESettings, "several labels, from a mixture of experts"
    ),
    "lr": Entry(
        "zoo.models.lr:LogisticRegression", LRSettings, "logistic regression: FTRL, L-BFGS, OWL-QN"
    ),
    "rank": Entry("zoo.models.rank:Ranker", RankSettings, "learning to rank: RankNet, LambdaRank"),
    "skipgram": Entry(
        "zoo.models.skipgram:SkipGram",
        SkipGramSettings,
        "vectors of words or nodes: word2vec, NCE, metapath2vec",
    ),
    "tagger": Entry("zoo.models.tagger:Tagger", TaggerSettings, "typed spans in text: BiGRU-CRF"),
}


def built_in_class(name: str) -> Any:
    """None, if there is no such class."""
    targets = [entry.target for entry in MODELS.values() if entry.target.endswith(f":{name}")]
    return import_name(targets[0]) if targets else None


def load_model(path: PathLike, device: str = "auto", store: str | None = None) -> "Model":
    """A built-in model from `model.save`'s folder or from a `model_dir`."""
    from zoo.artifacts.checkpoint import open_checkpoint

    checkpoint = open_checkpoint(path)
    name = checkpoint.about["model"]
    if kind := built_in_class(name):
        return kind.load(checkpoint.path, device=device, store=store)
    raise InputError(f"{path} holds a {name}, which is not built in; load it with {name}.load")
