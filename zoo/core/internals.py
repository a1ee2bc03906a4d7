"""Every private name of TensorFlow and tf-keras that we use. After an upgrade, look here first.

Overriding their hooks in a subclass is the one exception.
"""

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import tensorflow as tf
import tf_keras as keras
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_dataset_ops, script_ops
from tensorflow.python.tools import saved_model_utils
from tf_keras.src.backend import _SEED_GENERATOR

Graph: TypeAlias = tf.types.experimental.ConcreteFunction
_registered: list[Callable[..., object]] = []  # TensorFlow holds them only weakly.


# Models and layers.


def all_layers(model: Any) -> list[keras.layers.Layer]:
    """The model itself, and those at every depth below it."""
    return list(model._flatten_layers())


def tracked_children(parent: Any, kind: type | None = None) -> Mapping[str, object]:
    """By name, as its own class tracks them, or as the base class `kind` does."""
    find = getattr(kind or type(parent), "_trackable_children", None)
    return find(parent, "checkpoint") if find else {}


def is_compiled(model: Any) -> bool:
    return model._is_compiled


def has_keras_metrics(model: Any) -> bool:
    return bool(
        model.compiled_metrics._user_metrics or model.compiled_metrics._user_weighted_metrics
    )


def step_counter(model: Any, of: Literal["train", "test", "predict"]) -> tf.Variable:
    """The TensorBoard callback's step."""
    return getattr(model, f"_{of}_counter")


def set_name_scope(layer: keras.layers.Layer, name: str) -> None:
    layer._name_scope = name.__str__


def is_activated(outputs: tf.Tensor) -> bool:
    """Whether a sigmoid or softmax of Keras's made them."""
    return hasattr(outputs, "_keras_logits")


def has_step_hooks(callback: keras.callbacks.Callback) -> bool:
    """Whether it does anything at the start or the end of a training step."""
    stock = keras.callbacks
    if type(callback) is stock.TensorBoard:  # Its own answer leaves its curves out.
        return callback.update_freq != "epoch" or callback._implements_train_batch_hooks()
    is_stock = type(callback) is stock.ModelCheckpoint
    overrides_one = not is_stock and stock.Callback._implements_train_batch_hooks(callback)
    return overrides_one or callback._implements_train_batch_hooks()


def allow_slow_callbacks(callbacks: keras.callbacks.CallbackList) -> None:
    callbacks._check_timing = False


# Optimizers.


def build_optimizer(optimizer: Any, weights: Sequence[tf.Variable]) -> None:
    is_legacy = isinstance(optimizer, keras.optimizers.legacy.Optimizer)
    (optimizer._create_all_weights if is_legacy else optimizer.build)(weights)


def given_rate(optimizer: Any) -> Any:
    """A schedule stays one, where `learning_rate` may give its current value."""
    legacy = getattr(optimizer, "_hyper", {}).get("learning_rate")
    return getattr(optimizer, "_learning_rate", legacy)


# Randomness.


def seed_statelessly(layer: keras.layers.Layer, next_seed: Callable[[], tf.Tensor]) -> None:
    if generator := getattr(layer, "_random_generator", None):
        generator._rng_type, generator._built = generator.RNG_STATELESS, True
        generator.make_seed_for_stateless_op = next_seed


class _WholeRandom(random.Random):
    """tf-keras 2.16 asks for `randint(1, 1e9)`, and Python 3.12 refuses the float."""

    def randint(self, a: int, b: int) -> int:
        return super().randint(int(a), int(b))


@contextlib.contextmanager
def global_seeds(seed: int) -> Iterator[None]:
    """`tf.random.set_seed` would also restart the user's ops that have seeds of their own."""
    eager = context.context()
    before = eager._seed, getattr(eager, "_rng", None), getattr(_SEED_GENERATOR, "generator", None)
    eager._seed, eager._rng = seed, random.Random(seed)
    _SEED_GENERATOR.generator = _WholeRandom(seed)
    try:
        yield
    finally:
        eager._seed, eager._rng, _SEED_GENERATOR.generator = before


# Graphs and datasets.


def call_flat(
    graph: Graph, tensors: Sequence[tf.Tensor], captured: Sequence[tf.Tensor] | None = None
) -> Any:
    """An ordinary call would spend a millisecond on checking the tensors' specs."""
    return graph._call_flat(tensors, graph.captured_inputs if captured is None else captured)


def argument_names(graph: Graph) -> list[str]:
    return graph._arg_keywords


def flat_elements(dataset: tf.data.Dataset) -> Iterator[list[tf.Tensor]]:
    """Each element's tensors. TensorFlow would spend half a millisecond on nesting them."""
    iterator, structure = iter(dataset), dataset._flat_structure
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            yield gen_dataset_ops.iterator_get_next(iterator._iterator_resource, **structure)


def call_config() -> Any:
    """A copy of the ConfigProto with which this thread calls graphs."""
    usual = context.context().function_call_options
    return tf.compat.v1.ConfigProto.FromString(usual.config_proto_serialized)


@contextlib.contextmanager
def calling_with(config: Any) -> Iterator[None]:
    """In this thread."""
    eager = context.context()
    usual, executor = eager.function_call_options, config.experimental.executor_type
    eager.function_call_options = context.FunctionCallOptions(executor or None, config)
    try:
        yield
    finally:
        eager.function_call_options = usual


def signature_defs(saved_model: str) -> Mapping[str, Any]:
    return saved_model_utils.get_meta_graph_def(saved_model, "serve").signature_def


# Clusters.


def register_py_func(token: str, function: Callable[..., object]) -> None:
    """Under a name of our choice, so that another process's graph can call it."""
    _registered.append(function)
    script_ops._py_funcs._funcs[token] = function


def has_failed(remote: Any) -> bool:
    """Of a RemoteValue: whether its job raised an error, rather than lost its worker."""
    return bool(remote._get_error())
