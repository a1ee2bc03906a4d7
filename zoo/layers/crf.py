"""A linear-chain conditional random field (Lafferty et al., 2001) over ragged sentences."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.layers.recurrent import last_of, scan

_NEVER = -1e9


class CRF(keras.layers.Layer):
    """A linear-chain CRF. A path's score is the sum of its tags' emissions and of its transitions.

    It takes `emissions`, [tokens, tags], for all the sentences end to end; `offsets`,
    [sentences + 1], where each starts; and `tags`, [tokens].

    Args:
        allowed: [tags, tags]; `allowed[a, b]` says whether b may follow a. Tag 0 stands before and
            after every sentence.

    Example:
        loss = -crf(emissions, offsets, tags)  # [sentences]
        best = crf.viterbi(emissions, offsets)  # [tokens]
    """

    def __init__(self, allowed: np.ndarray, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self._allowed = allowed
        self._start = np.where(np.arange(len(allowed)), _NEVER, 0).astype(np.float32)
        self.scores = self.add_weight("transitions", allowed.shape, initializer="zeros")
        self.built = True

    def call(self, emissions: tf.Tensor, offsets: tf.Tensor, tags: tf.Tensor) -> tf.Tensor:
        """Each sentence's log probability of these `tags`."""
        transitions, sentences = self._transitions(), tf.size(offsets) - 1
        factors = tf.exp(transitions)
        owner = tf.searchsorted(offsets[1:], tf.range(tf.size(tags)), "right")
        is_first = tf.range(tf.size(tags)) == tf.gather(offsets, owner)
        before = tf.where(is_first, 0, tf.pad(tags, [(1, 0)])[:-1])
        own = tf.gather(emissions, tags, batch_dims=1) + tf.gather_nd(
            transitions, tf.stack([before, tags], 1)
        )

        def step(past: tf.Tensor, emitted: tf.Tensor) -> tf.Tensor:
            return _log_product(past - _log_total(past), factors) + emitted

        # Each step is scaled to sum to 1, so that a long sentence costs no precision.
        forward = scan(step, emissions, offsets, tf.constant(self._start))
        log_scales = _log_total(forward)
        by_token = tf.math.unsorted_segment_sum(own - log_scales[:, 0], owner, sentences)
        closing = tf.gather(transitions[:, 0], tags)[:, None] - _log_product(
            forward - log_scales, factors[:, :1]
        )
        return by_token + last_of(closing, offsets)[:, 0]

    def viterbi(self, emissions: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
        """The tags of each sentence's best path."""
        transitions = self._transitions()
        into = tf.transpose(transitions)

        def best_so_far(past: tf.Tensor, emitted: tf.Tensor) -> tf.Tensor:
            past -= tf.reduce_max(past, 1, keepdims=True)
            return tf.reduce_max(past[:, None] + into, 2) + emitted

        def best_before(later: tf.Tensor, best: tf.Tensor) -> tf.Tensor:
            return tf.argmax(best + tf.gather(into, later[:, 0]), 1, tf.int32)[:, None]

        best = scan(best_so_far, emissions, offsets, tf.constant(self._start))
        return scan(best_before, best, offsets, tf.zeros([1], tf.int32), backwards=True)[:, 0]

    def _transitions(self) -> tf.Tensor:
        return tf.where(self._allowed, self.scores, _NEVER)


def _log_total(logs: tf.Tensor) -> tf.Tensor:
    top = tf.stop_gradient(tf.reduce_max(logs, 1, keepdims=True))
    return top + tf.math.log(tf.reduce_sum(tf.exp(logs - top), 1, keepdims=True))


def _log_product(logs: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    return tf.math.log(tf.matmul(tf.exp(logs), factors) + 1e-35)
