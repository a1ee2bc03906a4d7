"""What the models that hold a pretrained Transformer share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.checkpoint import Checkpoint
from zoo.artifacts.contents import Contents
from zoo.artifacts.export import TOKENIZER
from zoo.core.errors import InputError
from zoo.core.hub import Pretrained
from zoo.data.pieces import TOKENIZERS, Tokenizer, digest_of
from zoo.layers.encoders.weights import load_weights
from zoo.models.base import Model
from zoo.solvers.batches import BatchSolver
from zoo.solvers.fine_tuning import FineTuning
from zoo.solvers.settings import EncoderSettings

_STORED = "encoder"


class EncoderModel(Model):
    """A subclass sets `pretrained` before anything else, and then `encoder` and `tokenizer`."""

    Settings: type[EncoderSettings]
    reads_text = True
    pretrained: Pretrained | None = None  # A tagger may have none.
    encoder: Any  # With a value here, Keras would not track its weights.
    tokenizer: Tokenizer

    @classmethod
    def stored_arguments(cls, checkpoint: Checkpoint) -> dict[str, Any]:
        stored = checkpoint.dense("own/").get(_STORED)
        return (
            {}
            if stored is None
            else {"_pretrained": Pretrained.from_array(stored, checkpoint.path)}
        )

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        return {_STORED: self.pretrained.to_array()} if self.pretrained else {}

    def restore(self, checkpoint: Checkpoint) -> None:
        stored = self.stored_arguments(checkpoint).get("_pretrained")
        if stored and self.pretrained and stored.tokenizer != self.pretrained.tokenizer:
            raise InputError(f"{checkpoint.path} was trained with another tokenizer")
        super().restore(checkpoint)

    def longest_text(self) -> int:
        """In pieces."""
        if (self.settings.max_length or 0) > (longest := self.encoder.longest):
            raise InputError(f"max_length: this encoder reads at most {longest} pieces at once")
        return self.settings.max_length or longest

    def usual_epochs(self, samples: int | None) -> int:
        return 3 if (samples or 0) < 30_000 else 1

    def make_solver(self) -> BatchSolver:
        if not self.pretrained:
            return super().make_solver()
        return FineTuning(self, self._new_weights, self.usual_epochs)

    def _new_weights(self) -> Sequence[tf.Variable]:
        self.build_weights()
        known = {weight.ref() for weight in self.encoder.weights}
        return [weight for weight in self.weights if weight.ref() not in known]

    def build_weights(self) -> None:
        was_built = self.built
        super().build_weights()
        if self.pretrained and self.pretrained.origin and not was_built:
            self.built = False  # Should they be refused, it must not go on with random ones.
            load_weights(self.pretrained, self.encoder.pretrained_names())
            self.built = True

    def _contents(self, precision: str, drop_below: int) -> Contents:
        contents = super()._contents(precision, drop_below)
        if self.pretrained:
            kind = next(name for name, one in TOKENIZERS.items() if type(self.tokenizer) is one)
            definition = contents.files[TOKENIZER] = self.tokenizer.library.to_str()
            contents.notes["tokenizer"] = {"kind": kind, "digest": digest_of(definition)}
        return contents
