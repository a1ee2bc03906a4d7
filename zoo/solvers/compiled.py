"""What a user gave to `compile`, and how a checkpoint keeps it: by name and config, not as code."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tf_keras as keras

from zoo.core.internals import given_rate
from zoo.core.settings import Json

_HOMES = {
    "losses": keras.losses,
    "optimizers": keras.optimizers,
    "legacy": keras.optimizers.legacy,
    "schedules": keras.optimizers.schedules,
}


@dataclass(frozen=True)
class Custom:
    """Stands for a loss or an optimizer of the user's own, of which only the name was kept."""

    name: str


@dataclass(frozen=True)
class Compiled:
    """Each is None where the model's default holds."""

    optimizer: Any = None
    loss: Any = None
    loss_weights: tuple[float, ...] | None = None

    def to_dict(self) -> Json:
        return {name: _described(one) for name, one in vars(self).items() if one is not None}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Compiled":
        return cls(*(_rebuilt(stored.get(name)) for name in vars(cls())))

    def lost(self, *roles: str) -> str | None:
        """Says what a loaded model lacks for the use of these, if anything."""
        lost = [f"{r} {one.name!r}" for r in roles if isinstance(one := vars(self)[r], Custom)]
        if not lost:
            return None
        return (
            f"this model was saved with the custom {' and '.join(lost)}, and a checkpoint holds no "
            "code; pass that to `compile` again"
        )


def as_tf_keras(loss: Any) -> Any:
    """The twin of a loss that Keras 3 has built in. Any other is left as it is."""
    kind = loss if inspect.isfunction(loss) else type(loss)
    twin = getattr(keras.losses, kind.__name__, None)
    if not (twin and kind.__module__.startswith("keras.")):
        return loss
    if kind is loss:
        return twin
    config = {k: v for k, v in loss.get_config().items() if k not in ("reduction", "dtype", "fn")}
    return twin(**config) if config.keys() <= inspect.signature(twin).parameters.keys() else loss


def _described(value: Any) -> Any:
    if isinstance(value, str | tuple):
        return value
    named = value if inspect.isfunction(value) else type(value)
    for home in (name for name, one in _HOMES.items() if getattr(one, named.__name__, 0) is named):
        config = None if named is value else value.get_config()
        if config and isinstance(config.get("learning_rate"), dict):
            config["learning_rate"] = _described(given_rate(value))
        if config:
            config.pop("fn", None)  # A loss's class knows its function.
        plain = json.loads(json.dumps(config, default=float))
        return {"home": home, "name": named.__name__, "config": plain}
    return {"name": value.name if isinstance(value, Custom) else named.__name__}


def _rebuilt(described: Any) -> Any:
    if not isinstance(described, dict):
        return tuple(described) if isinstance(described, list) else described
    name = str(described.get("name"))
    found = getattr(_HOMES.get(described.get("home", "")), name, None) if name[:1] != "_" else None
    if not isinstance(config := described.get("config"), dict):
        return found or Custom(name)
    arguments = {
        key: _rebuilt(one) if isinstance(one, dict) else one for key, one in config.items()
    }
    if not inspect.isclass(found) or any(isinstance(one, Custom) for one in arguments.values()):
        return Custom(name)
    return found(**arguments)
