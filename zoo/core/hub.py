"""A pretrained model's files, from a folder or by name from the Hugging Face hub."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.errors import InputError, listed, within
from zoo.core.extras import from_text_extra
from zoo.core.settings import Json, check_version

VERSION = 1
WEIGHTS = "model.safetensors"
_OLDER_NAMES = {"gamma": "weight", "beta": "bias"}


@dataclass(frozen=True)
class Pretrained:
    """A checkpoint keeps the `config` and the `tokenizer`, and so opens without the `origin`."""

    config: Json
    tokenizer: str = ""  # As tokenizer.json has it.
    origin: str = ""  # The name or folder of the weights to start from, if there are any.

    @classmethod
    def find(cls, origin: str, kinds: Collection[str], *, text: bool = True) -> "Pretrained":
        """`kinds` are the values of `model_type` that the caller can use."""
        if not (config := read_json(origin, "config.json")):
            raise InputError(f"{origin} has no config.json, so it is no pretrained model")
        if (kind := config.get("model_type")) not in kinds:
            raise InputError(
                f"{origin} is a model of the architecture {kind!r}, and here it must be one of "
                f"{listed(kinds)}"
            )
        return cls(config, find_tokenizer(origin) if text else "", origin)

    def weights(self) -> dict[str, np.ndarray]:
        """By their names in transformers, less the prefix that a model with a head gives them."""
        if not (path := find_file(self.origin, WEIGHTS)):
            raise InputError(
                f"{self.origin} has no {WEIGHTS}. Pickled weights are not read, as they can run "
                "code; transformers' `save_pretrained` converts them"
            )
        try:
            stored = from_text_extra("safetensors.numpy").load_file(path)
        except from_text_extra("safetensors").SafetensorError as error:
            raise InputError(f"{path} is damaged ({error})") from None
        found = {}
        for name, array in stored.items():
            layer, _, last = name.removeprefix(f"{self.config['model_type']}.").rpartition(".")
            found[f"{layer}.{_OLDER_NAMES.get(last, last)}"] = array
        return found

    def to_array(self) -> np.ndarray:
        stored = {"version": VERSION, "config": self.config, "tokenizer": self.tokenizer}
        return np.frombuffer(json.dumps(stored).encode(), np.uint8)

    @classmethod
    def from_array(cls, array: np.ndarray, path: Path) -> "Pretrained":
        stored = json.loads(array.tobytes())
        check_version(path, stored["version"], VERSION)
        return cls(stored["config"], stored["tokenizer"])


def find_file(origin: str, name: str) -> Path | None:
    """None if the model has no such file."""
    if Path(origin).is_dir():
        return path if (path := Path(origin, name)).is_file() else None
    hub, errors = from_text_extra("huggingface_hub"), from_text_extra("huggingface_hub.errors")
    try:
        return Path(hub.hf_hub_download(origin, name))
    except errors.LocalEntryNotFoundError:
        if hub.try_to_load_from_cache(origin, name):  # An earlier call found that it has none.
            return None
        raise InputError(
            f"{origin} is no folder, and the Hugging Face hub cannot be reached or does not give "
            f"its {name}. Without a network, copy the model's files into a folder, and name that"
        ) from None
    except errors.EntryNotFoundError:
        return None
    except (errors.HfHubHTTPError, errors.HFValidationError):
        raise InputError(
            f"{origin} is no folder, and no model that the Hugging Face hub gives. Check the name; "
            "a private model needs HF_TOKEN"
        ) from None


def read_json(origin: str, name: str) -> Json:
    """Empty if the model has no such file."""
    if not (path := find_file(origin, name)):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error})") from None


def find_tokenizer(origin: str) -> str:
    """Of a model, or from a tokenizer.json or BERT's vocab.txt that `origin` names itself."""
    is_file, tokenizers = Path(origin).is_file(), from_text_extra("tokenizers")
    path = Path(origin) if is_file else find_file(origin, "tokenizer.json")
    if not (path := path or find_file(origin, "vocab.txt")):
        raise InputError(f"{origin} has neither a tokenizer.json nor a vocab.txt")
    is_list, home = path.suffix == ".txt", str(path.parent) if is_file else origin
    options = read_json(home, "tokenizer_config.json") if is_list else {}
    with within(path):
        try:
            if is_list:
                lowers = options.get("do_lower_case", True)
                found: Any = tokenizers.BertWordPieceTokenizer(str(path), lowercase=lowers)
            else:
                found = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises no narrower kind.
            raise InputError(f"this is no tokenizer ({error})") from None
    found.no_padding()
    found.no_truncation()
    return found.to_str()
