"""Serialized tf.Examples as columns, in stock ops."""

import tensorflow as tf

from zoo.data.schema import Schema
from zoo.data.tensors import checked


def parse_examples(serialized: tf.Tensor, schema: Schema) -> dict[str, tf.Tensor | tf.RaggedTensor]:
    """An id may come as bytes, an int64 or a whole float, and a number as a float or an int64.

    `tf.io.parse_example` fixes one type per feature, so this decodes the messages itself.
    """
    size = tf.size(serialized)
    entries = _field(_single(serialized, "Example", "features"), "Features", "feature", tf.string)
    keys, values = (_single(entries.values, "Features.FeatureEntry", n) for n in ("key", "value"))
    names = schema.input_columns
    entry, column = tf.unstack(tf.where(keys[:, None] == tf.constant(names)), num=2, axis=1)
    slots = tf.stack([column, tf.gather(entries.value_rowids(), entry)], axis=1)
    blank = tf.fill([len(names), size], "")
    cells = tf.tensor_scatter_nd_update(blank, slots, tf.gather(values, entry))

    def lists(kind: str, message: str, dtype: tf.DType) -> tf.RaggedTensor:
        return _field(_single(tf.reshape(cells, [-1]), "Feature", kind), message, "value", dtype)

    text = lists("bytes_list", "BytesList", tf.string)
    integers = lists("int64_list", "Int64List", tf.int64)
    floats = lists("float_list", "FloatList", tf.float32)
    exact = (floats.values == tf.round(floats.values)) & (tf.abs(floats.values) < 2**24)
    float_ids = tf.strings.as_string(tf.cast(floats.values, tf.int64))
    as_text = [text, tf.strings.as_string(integers), floats.with_values(float_ids)]
    all_ids = tf.concat(as_text, axis=1)
    all_numbers = tf.concat([floats, tf.cast(integers, tf.float32)], axis=1)
    inexact = tf.reduce_any(floats.with_values(~exact), axis=1)

    holds_ids = {feature.name for feature in schema.features if feature.holds_ids}
    single = {feature.name for feature in schema.features if not feature.is_list}
    is_id = tf.repeat([name in holds_ids for name in names], size)
    count = tf.where(is_id, all_ids.row_lengths(), all_numbers.row_lengths())
    faults = {
        "a float cannot hold this id exactly; send an int64 or bytes": is_id & inexact,
        "a number came as bytes": ~is_id & (text.row_lengths() > 0),
        "got several values": tf.repeat([name in single for name in names], size) & (count > 1),
    }
    for cause, found in faults.items():
        by_column = tf.reduce_any(tf.reshape(found, [len(names), size]), axis=1)
        size = checked(size, ~by_column, tf.boolean_mask(names, by_column), cause)

    def first(values: tf.RaggedTensor, missing: object) -> list[tf.Tensor]:
        return tf.unstack(
            tf.reshape(values.to_tensor(missing, shape=[None, 1]), [len(names), size])
        )

    scalars = {True: first(all_ids, ""), False: first(all_numbers, float("nan"))}
    ragged = {True: all_ids, False: all_numbers}
    return {
        name: scalars[name in holds_ids][at]
        if name in single
        else ragged[name in holds_ids][at * size : (at + 1) * size]
        for at, name in enumerate(names)
    }


def _single(messages: tf.Tensor, message: str, name: str) -> tf.Tensor:
    return _field(messages, message, name, tf.string).to_tensor("", shape=[None, 1])[:, 0]


def _field(messages: tf.Tensor, message: str, name: str, dtype: tf.DType) -> tf.RaggedTensor:
    padded = tf.concat([messages, [""]], 0)  # The op refuses an empty list of messages.
    sizes, (values,) = tf.io.decode_proto(padded, f"tensorflow.{message}", [name], [dtype])
    return tf.RaggedTensor.from_tensor(tf.ensure_shape(values, [None, None])[:-1], sizes[:-1, 0])
