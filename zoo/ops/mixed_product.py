"""Matrix products whose factors are rounded to bfloat16. The sums and the results are float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

from zoo.ops.library import has_bfloat16, kernels, using_twins

_is_mixed = ContextVar("is_mixed", default=False)


@contextmanager
def mixed_precision(enabled: bool) -> Iterator[None]:
    """Code traced inside rounds its products' factors, on a CPU where that is faster."""
    token = _is_mixed.set(enabled and has_bfloat16())
    try:
        yield
    finally:
        _is_mixed.reset(token)


def product(
    inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None, *, transpose: bool = False
) -> tf.Tensor:
    """`inputs @ kernel + bias`. With `transpose`, the kernel is [outputs, inputs]."""
    if using_twins() or not _is_mixed.get():
        result = tf.matmul(inputs, kernel, transpose_b=transpose)
        return result if bias is None else tf.nn.bias_add(result, bias)
    return multiply_mixed(inputs, kernel, bias, False, transpose)


def multiply_mixed(
    a: tf.Tensor, b: tf.Tensor, bias: tf.Tensor | None, transpose_a: bool, transpose_b: bool
) -> tf.Tensor:
    bias = tf.zeros([0]) if bias is None else bias
    result = kernels().zoo_multiply_mixed(a, b, bias, transpose_a, transpose_b)
    result.set_shape([a.shape[int(transpose_a)], b.shape[int(not transpose_b)]])
    return result


@tf.RegisterGradient("ZooMultiplyMixed")
def _multiply_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    (a, b, bias), transposed = op.inputs, op.get_attr("transpose_b")
    assert not op.get_attr("transpose_a"), "only a gradient has that"
    return [
        multiply_mixed(gradient, b, None, False, not transposed),
        multiply_mixed(*((gradient, a) if transposed else (a, gradient)), None, True, False),
        tf.raw_ops.BiasAddGrad(out_backprop=gradient) if bias.shape[0] else None,
    ]
