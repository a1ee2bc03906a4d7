"""The text of `--help`: the flags that everyone needs, and then the others under headings."""

import dataclasses
import textwrap
from collections.abc import Sequence

from zoo.core.settings import Settings

_OWN = "Model"  # All that no other heading lists.
SECTIONS = {
    "": """train input edges model model_dir data query output user item items users
        top id text image encoder label task valid ignore group trials
        epochs config""",
    "Data": """format encoding columns positive label_from join features add_features weight
        crosses vocabulary max_bad_rows""",
    _OWN: "",
    "Training": """batch_size patience forget shuffle seed init_checkpoint negative_rate compress
        defaults_version""",
    "Optimizers": """optimizer learning_rate schedule weight_decay accumulate mixed_precision
        sparse_optimizer sparse_learning_rate
        sparse_schedule initial_accumulator init_scale l1 l2 mba wide_optimizer wide_learning_rate
        wide_l1 wide_l2""",
    "Checkpoints": "checkpoint_steps checkpoint_seconds keep_checkpoints",
    "Following a folder or a topic": "follow settle_seconds idle_seconds kafka_config",
    "Admission and expiry": """admit_count admit_probability admit_memory_mb expire_steps
        expire_time time max_rows""",
    "Publishing": """publish delta publish_seconds deltas_per_version keep_versions precision
        drop_below optional""",
    "On a cluster": "sync staleness on_cluster",
    "This process": "threads device store expected_rows profile",
}
_FEW_FLAGS = 20  # Need no headings.


def describe_flags(groups: Sequence[type[Settings]]) -> str:
    fields = {field.name: field for group in groups for field in dataclasses.fields(group)}
    for name in set().union(*(group.unused_names() for group in groups)):
        del fields[name]
    sections = {
        heading: [fields.pop(name) for name in names.split() if name in fields]
        for heading, names in SECTIONS.items()
    }
    sections[_OWN] = list(fields.values())
    if len(every := [field for some in sections.values() for field in some]) <= _FEW_FLAGS:
        sections = {"": every}
    blocks = (
        "\n".join([*[f"{heading}:"] * bool(heading), *map(_describe_flag, some)])
        for heading, some in sections.items()
        if some
    )
    return "\n\n".join(blocks) + "\n"


def _describe_flag(field: dataclasses.Field) -> str:
    default = field.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    shown = "" if default in (None, "") else f"={str(default).lower()}"
    text = field.metadata.get("help", "")
    if choices := field.metadata.get("choices"):
        text += f" One of: {', '.join(choices)}."
    flag = f"  --{field.name}{shown} ".ljust(32)
    return textwrap.fill(text, 100, initial_indent=flag, subsequent_indent=" " * 32) or flag


def describe_commands(commands: dict[str, str]) -> str:
    width = max(map(len, commands))
    return "\n".join(f"  {name:<{width}}  {summary}" for name, summary in commands.items())
