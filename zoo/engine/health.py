"""Says when a run is not learning, and why that may be."""

import warnings
from collections.abc import Callable

from zoo.core.errors import NotLearningWarning
from zoo.engine.callback import Callback
from zoo.tasks.scored import Logs

_FIRST_CHECK_SAMPLES = 1_000_000  # A long epoch is not left to run to its end unchecked.
WHILE_RELEARNING = (
    "within an epoch, before it had learned its rare ids again, so it scores worse than at an "
    "epoch's end. Use one from there, or train with `forget` at 0"
)


class HealthCheck(Callback):
    def __init__(self, may_repeat: Callable[[], bool], unscaled: Callable[[], str]) -> None:
        """`unscaled` lists the features whose values are far from 1."""
        super().__init__()
        self._unscaled = unscaled
        self._may_repeat, self._said = may_repeat, set[str]()

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._next_check = _FIRST_CHECK_SAMPLES
        if epoch == 0:  # As for each file that is followed.
            self._said.clear()
        if epoch == 1 and not self._may_repeat() and not self.params["steps"]:
            self._warn(
                "a second epoch is starting without validation data. Models of sparse ids usually "
                "overfit from here on while the training loss keeps falling; give validation data, "
                "or train for one epoch"
            )

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if self.state.tally.loss.samples >= self._next_check:
            self._next_check *= 4
            self._check()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._check()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self.model.is_relearning:
            self._warn(f"the model was stopped {WHILE_RELEARNING}")

    def _check(self) -> None:
        tally = self.state.tally
        if not tally.loss.samples:
            return
        task, scored = self.model.task, tally.scores.scored()
        problem = scored and task.diagnose(scored, tally.loss.samples, self._unscaled())
        if problem := problem or (None if tally.loss.total else task.diagnose_no_loss()):
            self._warn(problem)
        embedder = self.model.embedder
        may_move = self.model.trainable and embedder.dims.keys() - embedder.frozen
        if may_move and tally.loss.total and not tally.moved:
            self._warn(
                "the embedding rows are not moving. "
                + (
                    "The sparse learning rate may be 0, or `call` may not use the embeddings"
                    if self.model.num_rows
                    else "No id has been read: every id column is empty"
                )
            )

    def _warn(self, message: str) -> None:
        if (kind := message[:20]) not in self._said:
            self._said.add(kind)
            warnings.warn(message, NotLearningWarning, stacklevel=2)
