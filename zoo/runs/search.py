"""Optuna's part in `tune`: it draws each trial's settings, and says which trials to give up."""

import json
import warnings
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from zoo.artifacts.trials import COMPLETE, PRUNED, Trial, Trials
from zoo.core.settings import Json
from zoo.runs.spaces import Range, Space

_RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING = 8, 4
_STATES = {COMPLETE: TrialState.COMPLETE, PRUNED: TrialState.PRUNED}


class NextTrial:
    """It depends only on the seed and the stored trials, so a search resumes exactly."""

    def __init__(self, done: Trials, space: Space, usual: Json, seed: int) -> None:
        """The first trial has the `usual` values, where the space holds them, or a list's first."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self.is_first = space, not done.trials
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                seed=(seed + 7919 * len(done.trials)) % 2**32,
            )
        study = optuna.create_study(
            direction="minimize" if done.metric == "val_loss" else "maximize",
            sampler=sampler,
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, 1, n_min_trials=2),
        )
        self._distributions = {name: _distribution(one) for name, one in space.items()}
        study.add_trials(map(self._frozen, done.trials))
        if not done.trials:
            held = {name: one[0] for name, one in space.items() if isinstance(one, list)}
            held |= {name: usual[name] for name in space if _holds(space[name], usual[name])}
            study.enqueue_trial(self._params(held))
        self._asked = study.ask(self._distributions)
        drawn = self._asked.params
        self.record = Trial(
            {name: _as_setting(drawn[name], values) for name, values in space.items()}
        )

    def is_hopeless(self, value: float) -> bool:
        """Takes the next point of its curve. Whether it is behind most of the complete trials."""
        self._asked.report(value, len(self.record.curve))
        self.record.curve.append(value)
        return self._asked.should_prune()

    def _params(self, settings: Json) -> Json:
        """A choice goes as JSON, as Optuna takes no lists."""
        return {
            name: json.dumps(value) if isinstance(self._space[name], list) else value
            for name, value in settings.items()
        }

    def _frozen(self, trial: Trial) -> optuna.trial.FrozenTrial:
        return optuna.trial.create_trial(
            state=_STATES.get(trial.state, TrialState.PRUNED),  # So a failure counts as bad.
            value=trial.value,
            params=self._params(trial.settings),
            distributions=self._distributions,
            intermediate_values=dict(enumerate(trial.curve)),
        )


def _distribution(values: Range | list) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(list(dict.fromkeys(map(json.dumps, values))))
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), values.log)
    return FloatDistribution(*values)


def _as_setting(drawn: Any, values: Range | list) -> object:
    """Three digits are plenty, and easier to read in a config."""
    if isinstance(values, list):
        return json.loads(drawn)
    short = drawn if isinstance(drawn, int) else float(f"{drawn:.3g}")
    return short if _holds(values, short) else drawn


def _holds(values: Range | list, value: float | None) -> bool:
    if isinstance(values, list):
        return value in values
    return value is not None and values.low <= value <= values.high
