"""Tiny pretrained models with random weights, saved as transformers saves them; and the oracle."""

import functools
import json
import os
import string
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer, Tokenizer, models, pre_tokenizers

from zoo.data.batch import Pieces
from zoo.data.pieces import END, SENTINELS
from zoo.layers.encoders.bert import BertEncoder
from zoo.layers.encoders.t5 import T5Network
from zoo.layers.encoders.vit import VisionEncoder
from zoo.layers.transformer import LayerNorm

WORDS = ["good", "bad", "the", "film", "was", "plot", "not"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *string.ascii_lowercase]
PIECES += [f"##{letter}" for letter in string.ascii_lowercase]
_BLOCKS = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
_BLOCKS |= {"num_hidden_layers": 2}
_OF_TEXT = {"vocab_size": len(PIECES), "max_position_embeddings": 32}
_T5 = {"model_type": "t5", "vocab_size": 128, "d_model": 16, "d_kv": 5, "d_ff": 24, "num_heads": 2}
_T5 |= {"num_layers": 2, "decoder_start_token_id": 0}
CONFIGS = {
    "bert": {"model_type": "bert", **_BLOCKS, **_OF_TEXT},
    "distilbert": {"model_type": "distilbert", "dim": 16, "hidden_dim": 24, "n_heads": 2}
    | {"n_layers": 2, **_OF_TEXT},
    "vit": {"model_type": "vit", **_BLOCKS, "image_size": 8, "patch_size": 4},
    "t5": _T5,
    "flan": _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
}
_FOLDER = tempfile.TemporaryDirectory()


def reviews(samples, seed=0):
    random = np.random.RandomState(seed)
    good, start = random.randint(2, size=samples), ["", "the film was ", "the plot was "]
    texts = np.char.add(random.choice(start, samples), np.where(good, "good", "bad"))
    others = {
        "reply": random.choice(["the", "not the plot"], samples),
        "price": random.rand(samples),
    }
    return pd.DataFrame(
        {"review": texts, "y": good, "shop": random.choice([*"ab"], samples), **others}
    )


def as_pieces(lists, types=None):
    flat = [one for some in lists for one in some]
    types = [one for some in types for one in some] if types else [0] * len(flat)
    offsets = np.cumsum([0, *map(len, lists)])
    return Pieces(*(tf.constant(one, tf.int32) for one in (flat, offsets, types)))


def network_for(config):
    """Built, with random weights."""
    some = as_pieces([[0, 1]])
    if config["model_type"] == "vit":
        network, inputs = VisionEncoder(config), [tf.zeros([1, *[config["image_size"]] * 2, 3])]
    elif config["model_type"] == "t5":
        network, inputs = T5Network(config), [some, some]
    else:
        network, inputs = BertEncoder(config), [some]
    network(*inputs)
    return network


def _shapes(network):
    for names, target in network.pretrained_names().items():
        for name in (parts := names.split()):
            if isinstance(target, tf.Variable):
                is_vit = isinstance(network, VisionEncoder)
                yield name, [1] * is_vit + list(target.shape)
                continue
            is_norm = isinstance(target, LayerNorm)
            units = target.gamma.shape[0] if is_norm else target.units // len(parts)
            inputs = [] if is_norm else [3, 4, 4] if "patch" in name else [target.kernel.shape[0]]
            yield f"{name}.weight", [units, *inputs]
            if (target.beta if is_norm else target.bias) is not None:
                yield f"{name}.bias", [units]


@functools.cache
def tiny(kind):
    """Its folder. The oracle says if it lacks a weight, so the names are checked too."""
    folder, random = Path(_FOLDER.name, kind), np.random.RandomState(0)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIGS[kind]))
    weights = {
        name: np.float32(random.normal(len(shape) == 1 and name.endswith("weight"), 0.2, shape))
        for name, shape in _shapes(network_for(CONFIGS[kind]))
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    if CONFIGS[kind]["model_type"] == "t5":
        words = ["<pad>", END, "<unk>", *WORDS]
        tokenizer = Tokenizer(models.WordLevel({w: at for at, w in enumerate(words)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.add_special_tokens([*words[:3], *SENTINELS[::-1]])
    else:
        tokenizer = BertWordPieceTokenizer({piece: at for at, piece in enumerate(PIECES)})
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def oracle(name, origin, **options):
    """A TensorFlow class of transformers, with these weights."""
    usual = dict(os.environ)
    try:
        import transformers

        kind = getattr(transformers, name)
        model, found = kind.from_pretrained(str(origin), output_loading_info=True, **options)
    finally:  # It sets TF_USE_LEGACY_KERAS, which other tests' processes would inherit.
        for added in os.environ.keys() - usual.keys():
            del os.environ[added]
    assert not [one for one in found["missing_keys"] if "embed_tokens" not in one]
    return model
