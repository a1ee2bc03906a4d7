"""Keeps a model from learning its rare ids by heart, when it meets the same samples again.

In a second epoch, a rare id's row already holds the label of the very sample that reads it. The
model comes to trust such rows, and new samples have none. So before each later epoch, a row shrinks
to n / (n + k) of itself, where n is how often its id has been trained on.

Two gentler ways each gain 0.001 AUC on KuaiRand's clicks, and are unsafe. Shrinking to the mean of
the ids of a like frequency loses 0.01 or more on rare labels. Ending an epoch halfway between the
earlier rows and the new ones biases the scores, as the dense layers fit only the new ones.
"""

from collections.abc import Collection

import numpy as np

from zoo.embedding.blocks import WIDE
from zoo.embedding.embedder import Embedder
from zoo.embedding.table import COUNT, HEADER_WORDS, VOCABULARY
from zoo.embedding.upkeep import STATISTICS

_OF_WIDE = 0.025  # Of k. One weight can hold far less than an embedding under a tower.


def forget_rare_ids(embedder: Embedder, k: float, spared: Collection[str]) -> None:
    """The optimizers' state shrinks too, so that a row learns afresh as fast as a new one."""
    is_spared = np.array([name in spared for name in embedder.dims])
    for table in (one for dim, one in embedder.tables.items() if dim > STATISTICS):
        own = [k * (_OF_WIDE if part.name == WIDE else part.forgetting) for part in table.parts]
        by_word = np.repeat(np.array(own, np.float32), [part.words for part in table.parts])
        for keys, rows in table.scan():
            chosen = ~is_spared[rows[:, VOCABULARY]]
            keys, rows = keys[chosen], rows[chosen]
            counts = rows[:, COUNT, None].astype(np.float32)
            rows.view(np.float32)[:, HEADER_WORDS:] *= counts / (counts + by_word)
            table.write(keys, rows)
