"""What of a model goes into its export and its deltas."""

from zoo.artifacts.contents import Contents
from zoo.core.internals import all_layers
from zoo.layers.rocket import Rocket
from zoo.models.rows import RowModel
from zoo.models.weights import named_weights
from zoo.solvers.settings import FIRST_DEFAULTS


def contents_of(model: RowModel, precision: str, drop_below: int) -> Contents:
    model.build_weights()
    model.flush()
    made_by = model.settings.to_dict(defaults=False) | {"store": None, "": type(model).__name__}
    # Exports from before these settings still take deltas.
    made_by.pop("defaults_version", None)
    made_by = {n: one for n, one in made_by.items() if FIRST_DEFAULTS.get(n, ()) != one}
    rockets = (one for one in all_layers(model) if isinstance(one, Rocket))
    unserved = {id(weight) for one in rockets for weight in one.unserved_weights}
    served = [one for one in named_weights(model).values() if id(one) not in unserved]
    least = drop_below + max(drop_below - 1, 0) * model.repeats  # A row counts every epoch's.
    contents = Contents(
        model.schema, model.embedder, served, made_by, precision, least, model.vector_nets
    )
    contents.shared_folder = model.executor.cluster.folder if model.executor.cluster else None
    return contents
