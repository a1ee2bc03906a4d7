"""This process's place in the cluster that TF_CONFIG describes. It does not load TensorFlow."""

import json
import os
from typing import NamedTuple

from zoo.core.errors import InputError
from zoo.core.settings import Json

CHIEF, WORKER, SERVER = "chief", "worker", "ps"


class Role(NamedTuple):
    addresses: dict[str, list[str]]  # By job.
    job: str
    task: int

    def __str__(self) -> str:
        return self.job if self.job == CHIEF else f"{self.job} {self.task}"

    def as_tf_config(self) -> str:
        task = {"type": self.job, "index": self.task}
        return json.dumps({"cluster": self.addresses, "task": task})

    def everyone(self) -> list["Role"]:
        jobs = self.addresses.items()
        return [Role(self.addresses, job, task) for job, own in jobs for task in range(len(own))]

    @property
    def address(self) -> str:
        return self.addresses[self.job][self.task]


def find_role() -> Role | None:
    """None for a process that trains alone."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if "sparseCluster" in config:
            raise InputError(
                "TF_CONFIG has a `sparseCluster`, in which no task knows all the others; take "
                "`enableDynamicWorker` out of the TFJob"
            )
        addresses = {_job(job): own for job, own in config.get("cluster", {}).items() if own}
        for address in (one for own in addresses.values() for one in own):
            if not address.rpartition(":")[2].isdecimal() or ":" not in address:
                raise ValueError(f"{address!r} is not HOST:PORT")
        if sum(map(len, addresses.values())) <= 1:
            _require_alone(config)
            return None
        role = Role(addresses, _job(config["task"]["type"]), int(config["task"].get("index", 0)))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"TF_CONFIG must be JSON with a `cluster` of addresses by job, and a `task` ({error})"
        ) from None
    if addresses.keys() != {CHIEF, WORKER, SERVER} or len(addresses[CHIEF]) > 1:
        found = ", ".join(f"{len(own)} {job}" for job, own in addresses.items())
        raise InputError(
            "TF_CONFIG needs one `chief`, at least one `worker` and one `ps`, and no other job; "
            f"it has {found}"
        )
    if role not in role.everyone():
        raise InputError(f"TF_CONFIG's task, {role.job} {role.task}, is not in its cluster")
    return role


def _require_alone(config: Json) -> None:
    """Or each of several tasks would train by itself, into one model_dir."""
    task = config.get("task") or {}
    if int(task.get("index", 0)) or _job(task.get("type") or CHIEF) not in (CHIEF, WORKER):
        raise ValueError("its task is one of several, and its `cluster` does not list the others")
    for key in (key for key in config if key != "cluster" and "cluster" in key.lower()):
        raise ValueError(f"it has {key!r} instead")


def _job(name: str) -> str:
    return CHIEF if name.lower() == "master" else name.lower()
