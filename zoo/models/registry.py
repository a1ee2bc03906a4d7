"""The built-in models by name, without loading TensorFlow."""

from typing import TYPE_CHECKING, NamedTuple

from zoo import models
from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.models.settings import (
    BertSettings,
    BSTSettings,
    DeepCTRSettings,
    DIENSettings,
    DINSettings,
    ESMMSettings,
    MMoESettings,
    PLESettings,
    RankSettings,
    SASRecSettings,
    T5Settings,
    TaggerSettings,
    TDMSettings,
    TwoTowerSettings,
)
from zoo.solvers.settings import CommonSettings, LRSettings, SkipGramSettings

if TYPE_CHECKING:
    from zoo.models.rows import RowModel


class Entry(NamedTuple):
    class_name: str
    settings: type[CommonSettings]
    summary: str

    def model_class(self) -> type["RowModel"]:
        return getattr(models, self.class_name)


MODELS = {
    "deepctr": Entry(
        "DeepCTR",
        DeepCTRSettings,
        "a click, number or class: DeepFM, DCN V2, DLRM, xDeepFM and others",
    ),
    "din": Entry("DIN", DINSettings, "attention over a user's history"),
    "dien": Entry("DIEN", DIENSettings, "how a user's interest evolves over a history"),
    "bst": Entry("BST", BSTSettings, "a Transformer over a user's history and the candidate"),
    "esmm": Entry("ESMM", ESMMSettings, "click and conversion over all impressions"),
    "mmoe": Entry("MMoE", MMoESettings, "several labels, from a mixture of experts"),
    "ple": Entry("PLE", PLESettings, "several labels, from shared experts and their own"),
    "lr": Entry("LogisticRegression", LRSettings, "logistic regression: FTRL, L-BFGS, OWL-QN"),
    "rank": Entry("Ranker", RankSettings, "learning to rank: RankNet, LambdaRank"),
    "skipgram": Entry(
        "SkipGram",
        SkipGramSettings,
        "vectors of words or nodes: word2vec, NCE, metapath2vec",
    ),
    "tagger": Entry("Tagger", TaggerSettings, "typed spans in text: BiGRU-CRF, or BERT-CRF"),
    "bert": Entry("Bert", BertSettings, "a label of a text or a pair: fine-tunes BERT"),
    "t5": Entry("T5", T5Settings, "fills in blanks: pretrains T5 by span corruption"),
    "twotower": Entry("TwoTower", TwoTowerSettings, "each user's top items: two towers, MIND"),
    "sasrec": Entry("SASRec", SASRecSettings, "the same, by a Transformer over the history"),
    "tdm": Entry("TDM", TDMSettings, "the same, by a beam search down a tree: TDM, JTM"),
}


def built_in_class(name: str) -> type["RowModel"] | None:
    return next((one.model_class() for one in MODELS.values() if one.class_name == name), None)


def load_model(path: PathLike, device: str = "auto", store: str | None = None) -> "RowModel":
    """Opens a built-in model. For a class of your own, use its `load`.

    Args:
        path: The folder that `model.save` wrote, or a `model_dir`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        store: Where the rows live, `tfra` or `flat`; as in training by default.

    Example:
        zoo.load_model("run").predict("new.csv")
    """
    from zoo.artifacts.checkpoint import open_checkpoint

    checkpoint = open_checkpoint(path)
    name = checkpoint.about["model"]
    if kind := built_in_class(name):
        return kind.load(checkpoint.path, device=device, store=store)
    raise InputError(f"{path} holds a {name}, which is not built in; load it with {name}.load")
