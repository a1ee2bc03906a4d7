"""What a run remembers of how its data is read."""

from collections.abc import Container, Sequence
from typing import TypeVar

from zoo.artifacts.model_dir import ModelDir
from zoo.core.files import find_files
from zoo.core.settings import Settings
from zoo.data.formats.detection import evident_format
from zoo.data.options import label_conditions, spelled_conditions

_Reading = TypeVar("_Reading", bound=Settings)


def as_in_training(
    settings: _Reading, run: ModelDir, data: Sequence[str], given: Container[str] = ()
) -> _Reading:
    """For more of a run's data. Shards have their labels and joined columns already."""
    remembered = {} if evident_format(find_files(data)[0]) == "shards" else run.reading
    own = settings.to_dict()
    if own.get("label_from") and run.has_run:
        labels = run.read()["schema"].get("labels", ())
        own["label_from"] = spelled_conditions(label_conditions(own["label_from"], labels))
    unset = {n: one for n, one in remembered.items() if not (own.get(n, True) or n in given)}
    return settings.from_dict(own | unset)
