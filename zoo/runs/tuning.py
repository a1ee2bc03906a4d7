"""`tune`: trials on data that is parsed once, and then an ordinary run with the best settings."""

import dataclasses
import gc
import json
import logging
import math
import time
from collections.abc import Callable, Collection, Sequence

import yaml

from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.trials import COMPLETE, FAILED, PRUNED, Trial, Trials
from zoo.core.errors import InputError, TrainingError
from zoo.core.files import write_text
from zoo.core.memory import available_bytes
from zoo.core.settings import CONFIG_VERSION, Json
from zoo.data.parsed import Parsed
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order
from zoo.engine.callback import Callback
from zoo.engine.progress import format_logs
from zoo.engine.streams import Epochs
from zoo.models.arguments import Labelled, evaluated_schema
from zoo.models.base import Model
from zoo.models.epochs import PATIENCE, hold_back, is_a_tie, try_epochs, usual_unless_beaten
from zoo.models.evaluation import Evaluation
from zoo.runs.run import train
from zoo.runs.samples import OnSamples
from zoo.runs.search import NextTrial
from zoo.runs.settings import TrainSettings, TuneSettings
from zoo.runs.spaces import Space, default_space, usual_values
from zoo.solvers.batches import Samples
from zoo.solvers.settings import CoreSettings
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_CHECKS_IN_ONE_PASS = 8


@dataclasses.dataclass
class Tuner:
    kind: type[Model]
    model_settings: CoreSettings
    settings: TuneSettings
    schema: Schema | None
    own_space: Space  # The config's.
    given: Collection[str]  # The settings that the user has fixed.

    def run(self) -> Json:
        run = ModelDir(self.settings.model_dir)
        recipe = self._recipe({})
        fixed = sorted({*self.given} & {*self.model_settings.names()} - {"store"})
        request = json.loads(json.dumps(recipe.request | {"space": self.own_space, "fixed": fixed}))
        self._stored_search(run, request)  # A refusal should not wait for the data.
        recipe.open_data()
        with run.locked():
            done = self._stored_search(run, request)
            if len(done.trials) < self.settings.trials:
                self._search(recipe, done)
            number = winner(done)
            if (best := done.trials[number - 1]).state != COMPLETE:
                raise TrainingError("every trial failed; the first lines above say why")
            if done.kept != number:
                if done.kept:
                    run.clear()
                done.kept = number
                done.save(run)
        chosen = best.settings | ({"epochs": best.epoch} if best.epoch else {})
        verdict = "is the best" if number == done.ranked()[0] else "was not clearly beaten"
        log.info("\nTrial %d %s. Training with its settings.", number, verdict)
        summary = train(recipe := self._recipe(chosen))
        self._write_config(recipe, chosen)
        found = {"trial": number, "trials": len(done.trials), "settings": chosen}
        return best.metrics | summary | found | {"config": str(run.config_path)}

    def _recipe(self, drawn: Json) -> OnSamples:
        settings = TrainSettings.pick(self.settings.to_dict() | drawn)
        if settings.valid and "epochs" in drawn:  # It is to get as far as the trial did.
            settings = dataclasses.replace(settings, patience=drawn["epochs"])
        model_settings = self.model_settings.pick(self.model_settings.to_dict() | drawn)
        return OnSamples(self.kind, model_settings, settings, self.schema, lambda _: None)

    def _stored_search(self, run: ModelDir, request: Json) -> Trials:
        done = Trials.of(run)
        if run.path.is_file() or ((run.has_run or run.steps()) and not (done and done.kept)):
            raise InputError(f"{run.path} is in use for something else; name a new --model_dir")
        earlier = done.request if done and done.trials else request
        if changed := [
            name for name in earlier | request if earlier.get(name) != request.get(name)
        ]:
            raise InputError(
                f"{run.path} holds a different search; it differs in: {', '.join(changed)}. "
                "Name a new --model_dir"
            )
        return done if done and done.trials else Trials(request)

    def _search(self, recipe: OnSamples, done: Trials) -> None:
        model = recipe.make_model(self.settings.device)
        assert recipe.source
        size, solver = recipe.source.estimate_samples(), model.solver
        batch_size = self.settings.batch_size or solver.default_batch_size(size, 1)
        solver.prepare(Samples(recipe.source, batch_size))
        schema = model.schema
        source, valid = self._data(model, recipe.source, recipe.valid)
        held_back = 0 if recipe.valid else valid.estimate_samples() or 0
        if done.trials and done.held_back != held_back:
            raise InputError(
                f"{recipe.run.path} has trials judged on other samples; name a new --model_dir"
            )
        done.held_back, usual = held_back, usual_values(model, batch_size)
        most = self.settings.epochs or solver.epochs_to_try(size) or solver.default_epochs(size)
        fixed = {*self.given, *["forget"] * (most == 1)}
        fixed |= {"embed_size"} if any(f.dim or f.init_from for f in schema.features) else set()
        space = default_space(model.settings, usual)
        space = {n: one for n, one in space.items() if n not in fixed} | self.own_space
        searched = list(space)
        if "sparse_learning_rate" in space and "initial_accumulator" not in {*self.given, *space}:
            space["initial_accumulator"] = [usual["initial_accumulator"]]  # A rate would reset it.
        if not space:
            raise InputError(
                "every setting of the search is given; leave some out, or add a `space`"
            )
        done.metric = model.task.best_by
        log.info("%s\n\nSearching %s, by %s.", schema, ", ".join(searched), done.metric)
        for number in range(len(done.trials), self.settings.trials):
            trial = NextTrial(done, space, usual, model.settings.seed)
            self._try(trial, schema, Epochs(Samples(source, batch_size), most), valid, held_back)
            done.trials.append(trial.record)
            done.save(recipe.run)
            line = _described(trial.record, searched)
            log.info("trial %d/%d  %s", number + 1, self.settings.trials, line)
            gc.collect()  # A model's cycles hold its tables.

    def _data(self, model: Model, source: Source, valid: Source | None) -> tuple[Source, Source]:
        seed, room, schema = model.settings.seed, available_bytes() // 4, model.schema
        parsed = None
        if model.solver.takes_any_samples:
            parsed = Parsed.of(source, schema, Order(self.settings.shuffle, seed), room)
        if not valid:
            if not parsed:
                raise InputError("--valid is required, as no slice of this data can be held back")
            train, held = hold_back(model, parsed)
            log.info("Without --valid, %s samples are held back.", f"{held.estimate_samples():,}")
            return train, held
        if model.solver.takes_any_samples and not parsed:
            log.info("The samples do not fit in memory, so each trial reads them. Shards are fast.")
        schema = evaluated_schema(model.task, Labelled(valid))
        return parsed or source, (
            parsed and Parsed.of(valid, schema, Order(scoring=True), room)
        ) or valid

    def _try(
        self,
        trial: NextTrial,
        schema: Schema,
        stream: Epochs[Samples],
        valid: Source,
        held_back: int,
    ) -> None:
        record, began = trial.record, time.monotonic()
        stream.data = stream.data._replace(
            batch_size=record.settings.get("batch_size", stream.data.batch_size)
        )
        try:
            settings = self.model_settings.pick(self.model_settings.to_dict() | record.settings)
            model = self.kind(schema, device=self.settings.device, **settings.to_dict())
            model.compile_by_default()
            chooses_epochs = model.solver.epochs_to_try(stream.data.source.estimate_samples())
            pruning = _Pruning(trial.is_hopeless, stream)
            patience = self.settings.patience or max(model.task.patience, PATIENCE)
            best = try_epochs(
                model,
                stream,
                Evaluation(model, Labelled(valid)),
                patience,
                [pruning],
                self.settings.shuffle,
            )
        except (TrainingError, InputError) as error:
            if trial.is_first and isinstance(error, InputError):  # Nothing is stored, so mend it.
                raise
            log.warning("warning: %s", error)
        else:
            epoch = best.epoch
            if epoch and held_back and chooses_epochs:  # As `train` does.
                epoch = usual_unless_beaten(best.curve, epoch, held_back)
            logs = best.logs.get(epoch, {})
            figures = {name: one for name, one in logs.items() if name.startswith("val_")}
            record.metrics = {name: one for name, one in figures.items() if math.isfinite(one)}
            record.epoch = None if pruning.has_converged else epoch
            record.value = record.metrics.get(model.task.best_by)
            record.state = PRUNED if pruning.has_pruned else COMPLETE
            record.state = FAILED if record.value is None else record.state
        record.seconds = round(time.monotonic() - began, 1)

    def _write_config(self, recipe: OnSamples, chosen: Json) -> None:
        record = recipe.run.read()
        config = {"version": CONFIG_VERSION, **recipe.model_settings.to_dict(defaults=False)}
        config["batch_size"] = record["batch_size"]
        if "epochs" in chosen:  # With the patience, --valid does not stop it sooner.
            config |= dict.fromkeys(["epochs", "patience"], chosen["epochs"])
        config |= {} if self.settings.shuffle else {"shuffle": False}
        config["schema"] = {"id_rule": 1} | record["schema"]
        text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)
        write_text(recipe.run.config_path, text)


def winner(done: Trials) -> int:
    """On a small slice, the best of many trials is mostly luck, and worse than the defaults on new
    data. So there it must beat the first trial, which has them, by more than chance would."""
    number = done.ranked()[0]
    first, best = done.trials[0].value, done.trials[number - 1].value
    if done.held_back and first and best and is_a_tie(first, best, done.held_back):
        return 1
    return number


class _Pruning(Callback):
    """Over several epochs, it goes by validation. Within a single one it goes by the training loss,
    as each sample is scored before it is trained on."""

    model: Model

    def __init__(self, is_hopeless: Callable[[float], bool], stream: Epochs[Samples]) -> None:
        super().__init__()
        self._is_hopeless, self.has_pruned, self.has_converged = is_hopeless, False, False
        size = stream.data.source.estimate_samples() or math.inf
        self._gap = size / _CHECKS_IN_ONE_PASS if stream.epochs == 1 else math.inf
        self._checks = 0

    def steps_until_due(self) -> float:
        is_watching = math.isfinite(self._gap) and self._checks < _CHECKS_IN_ONE_PASS // 2
        return 1 if is_watching else math.inf

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        is_due = self.state.tally.loss.samples >= (self._checks + 1) * self._gap
        if is_due and self._checks < _CHECKS_IN_ONE_PASS // 2:
            self._checks += 1
            self._check(logs["loss"] * (1 if self.model.task.best_by == "val_loss" else -1))

    def on_usable_epoch(self, epoch: int, logs: Logs) -> None:
        value, is_last = logs[self.model.task.best_by], epoch + 1 >= self.params["epochs"]
        self.has_converged = self.model.solver.has_converged
        is_over = is_last or self.model.stop_training or self.has_converged
        if math.isfinite(value) and not self._checks:
            self._check(value, may_prune=not is_over)

    def _check(self, value: float, may_prune: bool = True) -> None:
        if self._is_hopeless(value) and may_prune:
            self.has_pruned = self.model.stop_training = True


def _described(trial: Trial, names: Sequence[str]) -> str:
    settings = [f"{name}={_short(trial.settings[name])}" for name in names]
    figures = format_logs(dict(list(trial.metrics.items())[:2]))
    state = f"epoch {trial.epoch}" if trial.state == COMPLETE and trial.epoch else trial.state
    return "  ".join([*figures, state, " ".join(settings)])


def _short(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_short, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
