"""`rollout.yaml`, beside a folder's versions: their labels, and the canary's share of the traffic.

version: 1
labels: {stable: 3, canary: 4}
canary_share: 0.1
"""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from zoo.core.errors import InputError, within
from zoo.core.files import write_text
from zoo.core.settings import Json, Settings, read_config, setting

FILE, VERSION = "rollout.yaml", 1
STABLE, CANARY = "stable", "canary"


@dataclass(frozen=True)
class Rollout(Settings):
    """A request that names no version goes to `stable`, or else to the newest."""

    labels: Json = dataclasses.field(default_factory=dict)
    canary_share: float = setting(0.0, "Of those requests, for the canary.", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for label, version in self.labels.items():
            if not re.fullmatch(r"\w+", str(label), re.ASCII) or type(version) is not int:
                raise InputError(f"labels: {label!r} and {version!r} are no word and version")
        if self.canary_share > 1:
            raise InputError(f"canary_share: must be at most 1, got {self.canary_share}")
        if self.canary_share and not {STABLE, CANARY} <= self.labels.keys():
            raise InputError(f"canary_share needs the labels `{STABLE}` and `{CANARY}`")

    @classmethod
    def of(cls, folder: Path) -> "Rollout":
        if not (path := folder / FILE).exists():
            return cls()
        if not (values := read_config(path, VERSION)):  # As in the middle of an edit.
            raise InputError(f"{path} is empty; to have no labels, remove it")
        with within(path):
            return cls.from_dict(values)

    def save(self, folder: Path) -> None:
        write_text(
            folder / FILE, yaml.safe_dump({"version": VERSION} | self.to_dict(), sort_keys=False)
        )
