"""What makes a run this run, and what its `model_dir` says of it."""

import json
import logging

from zoo.artifacts.model_dir import ModelDir
from zoo.core.encoding import RAW
from zoo.core.errors import InputError
from zoo.core.scratch import with_urls
from zoo.core.settings import Json, Settings
from zoo.data.options import join_pairs
from zoo.data.schema import Schema
from zoo.runs.run_files import RunFiles, fingerprint
from zoo.runs.settings import (
    CheckpointSettings,
    ClusterSettings,
    DataSettings,
    OnlineSettings,
    RunSettings,
)
from zoo.solvers.settings import FIRST_DEFAULTS, CommonSettings

log = logging.getLogger(__name__)
_HAD_OWN_EPOCHS = ("LogisticRegression", "Ranker", "Tagger", "SkipGram")


def make_request(
    model_class: type, model_settings: Settings, settings: RunSettings, **others: object
) -> Json:
    """Defaults are left out, so that a new setting changes nothing."""
    request = model_settings.to_dict(defaults=False) | settings.to_dict(defaults=False)
    may_change = DataSettings, CheckpointSettings, OnlineSettings, ClusterSettings
    for name in (name for kind in may_change for name in kind.names()):
        if name not in ("encoding", "columns") or request.get(name) == RAW:  # Early runs were raw.
            request.pop(name, None)
    if "join" in request:  # Like the data, a table is known by its contents, and may be moved.
        request["join"] = list(join_pairs(request["join"]))
    data = None if request.get("follow") else fingerprint(settings.train)
    request |= {"model": model_class.__name__, "train": data, **others}
    return json.loads(json.dumps(request))


def finished_summary(
    run: ModelDir, request: Json, kind: type[CommonSettings], files: RunFiles
) -> Json | None:
    """None if there is work to do. A folder that holds something else is refused."""
    if run.has_run:
        _require_same_run(run, request, kind)
        if run.steps():
            files.require_unchanged()
        if run.read().get("finished"):
            log.info("%s holds this run, finished; nothing to do. `export` publishes it.", run.path)
            return run.read()["summary"]
    elif run.path.is_file() or run.steps():
        raise InputError(f"{run.path} is in use for something else; name a new --model_dir")
    return None


def finish(run: ModelDir, steps: int) -> Json:
    best = run.read().get("best") or {"step": steps}
    summary = {"model_dir": with_urls(str(run.path)), **best, **run.read().get("figures", {})}
    run.update(finished=True, summary=summary)
    return summary


def newest_defaults(record: Json) -> int:
    """The `defaults_version` when a run began. Runs note it since 3, and their epochs since 2."""
    return record.get("defaults_version", 2 if "epochs" in record else 1)


def _as_spelled_then(request: Json, earlier: Json, record: Json) -> Json:
    """A request leaves out the defaults, and these were the defaults then."""
    then = {"defaults_version": newest_defaults(record)}
    if then["defaults_version"] == 1:
        has_task = "targets" in record.get("schema", {})
        then |= FIRST_DEFAULTS | {"patience": 5 if request["model"] == "Tagger" else 1}
        then |= {} if has_task or request["model"] in _HAD_OWN_EPOCHS else {"epochs": 1}
    return {n: one for n, one in request.items() if n in earlier or then.get(n, ()) != one}


def _require_same_run(run: ModelDir, request: Json, kind: type[CommonSettings]) -> None:
    if not run.steps():
        return  # It failed before its first checkpoint, so there is nothing to lose.
    record = run.read()
    earlier = kind.from_stored(record["request"])
    request = _as_spelled_then(request, earlier, record)
    if earlier.get("schema") and request.get("schema") and "id_rule" not in earlier["schema"]:
        given = {name: one for name, one in request["schema"].items() if name != "id_rule"}
        request = request | {"schema": given}  # A config without a version had rule 1 then.
    changed = [name for name in earlier | request if earlier.get(name) != request.get(name)]
    has_copy = "schema" in record and run.schema_path.exists()
    if has_copy and Schema.load(run.schema_path) != Schema.from_dict(record["schema"]):
        changed.append(f"{run.schema_path.name} (edited)")
    if changed:
        raise InputError(
            f"{run.path} holds a different run; it differs in: {', '.join(changed)}. "
            "Name a new --model_dir"
        )
