"""The export: a SavedModel of stock TensorFlow ops, with all the preprocessing inside."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from zoo.artifacts.contents import Contents
from zoo.artifacts.examples import parse_examples
from zoo.artifacts.export import EXTRA, SCHEMA, replace_tables, write_manifest
from zoo.artifacts.lookups import request_schema
from zoo.artifacts.variables import Variables
from zoo.artifacts.versions import GRAPH
from zoo.core.errors import InputError
from zoo.core.files import PathLike, atomic, require_replaceable
from zoo.core.settings import Json
from zoo.data.batch import Batch
from zoo.data.feature import Feature
from zoo.data.pieces import PADDED, unpadded
from zoo.data.schema import Schema
from zoo.data.tensors import encode_shared, encode_table
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.table import HOST
from zoo.ops.library import stock_ops

Signature = Callable[..., Mapping[str, tf.Tensor]]
Signatures = Mapping[str, tuple[Signature, Mapping[str, tf.TensorSpec]]]
WARM_UP = "tf_serving_warmup_requests"


def export_model(
    path: PathLike,
    contents: Contents,
    signatures: Callable[[Mapping[int, FrozenTable]], Signatures],
) -> None:
    with tf.device(HOST):
        frozen = {
            dim: FrozenTable(() if dim in contents.large else contents.rows(dim), format)
            for dim, format in contents.formats.items()
        }
    root = tf.Module()
    root.tables, root.dense = list(frozen.values()), contents.variables
    manifest = contents.manifest() | {"takes_empty_lists": True}
    offered = signatures(frozen)
    if contents.lookups:
        root.sides = [lookup.variables() for lookup in contents.lookups]
        offered = _by_keys(offered, contents, root.sides)

    def complete(folder: Path) -> Json:
        contents.write_extras(folder / EXTRA)
        if not contents.large:
            return manifest
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # It is of the empty tables.
        slices = replace_tables(
            Variables(folder), folder, contents.formats, contents.rows_or_runs, {}, contents.large
        )
        return manifest | {"slices": slices}

    write_saved_model(path, root, offered, contents.schema, complete)


def _by_keys(given: Signatures, contents: Contents, sides: list[list[tf.Variable]]) -> Signatures:
    """`serving_columns` still takes every column, for ids that the side tables lack."""
    schema = request_schema(contents.schema, contents.notes["joins"])
    by_columns, all_specs = given["serving_default"]
    specs = {n: one for n, one in all_specs.items() if n not in contents.schema.input_columns}
    specs |= input_specs(schema.features)

    def joined(signature: Signature) -> Signature:
        def score(columns: Mapping[str, tf.Tensor]) -> Mapping[str, tf.Tensor]:
            for lookup, variables in zip(contents.lookups, sides, strict=True):
                columns = {**columns, **lookup.columns(variables, columns[lookup.key])}
            return signature(columns)

        return score

    def from_examples(columns: Mapping[str, tf.Tensor]) -> Mapping[str, tf.Tensor]:
        return joined(by_columns)(parse_examples(columns["examples"], schema))

    return {"serving_columns": given["serving_default"]} | {
        name: (from_examples, own) if name == "serving_examples" else (joined(signature), specs)
        for name, (signature, own) in given.items()
    }


def column_signatures(schema: Schema, score: Callable[[Batch], dict[str, tf.Tensor]]) -> Signatures:
    """For a model that takes its features by their columns' names."""
    specs = input_specs(schema.features)

    def from_columns(columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return score(Batch.of(encode_table(columns, schema.flat_layout, schema.id_rule)))

    def from_examples(columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return from_columns(parse_examples(columns["examples"], schema))

    def with_pieces(columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        pieces = unpadded(columns)
        batch = Batch.blank(schema, tf.size(pieces.offsets) - 1)
        if schema.features:
            batch = Batch.of(encode_table(columns, schema.flat_layout, schema.id_rule))
        return score(batch._replace(pieces=pieces))

    if schema.texts:
        return {"serving_default": (with_pieces, specs | PADDED)}
    signatures: dict[str, tuple[Signature, Mapping[str, tf.TensorSpec]]] = {
        "serving_default": (from_columns, specs),
        "serving_examples": (from_examples, {"examples": tf.TensorSpec([None], tf.string)}),
    }
    if len(schema.layouts) > 1:
        signatures["rank"] = (lambda columns: score(encode_shared(columns, schema)), specs)
    return signatures


def write_saved_model(
    path: PathLike,
    root: tf.Module,
    signatures: Signatures,
    schema: Schema,
    complete: Callable[[Path], Json] | None = None,
) -> None:
    """A signature is a function of its inputs by name, and their specs.

    `complete` adds to the folder before it gets its name, and returns its manifest.
    """
    require_replaceable(path, GRAPH, "a SavedModel")
    with atomic(path) as folder:
        with stock_ops():
            distinct = {id(one): one for one in signatures.values()}
            traced = {key: _trace(*one) for key, one in distinct.items()}
            tf.get_logger().addFilter(_is_not_of_assets)
            tf.saved_model.save(
                root, str(folder), {n: traced[id(s)] for n, s in signatures.items()}
            )
        extra = folder / EXTRA
        extra.mkdir()
        schema.save(extra / SCHEMA)
        if complete:
            write_manifest(folder, complete(folder))
        _write_warm_up(extra, {name: inputs for name, (_, inputs) in signatures.items()})


def _is_not_of_assets(record: logging.LogRecord) -> bool:
    """In a notebook, TensorFlow would name the temporary folder as the export's."""
    return not (str(record.msg).startswith("Assets written") and ".tmp/" in record.getMessage())


def input_specs(features: Sequence[Feature]) -> dict[str, tf.TensorSpec]:
    """Ids are text, so that they can be missing, and so that JSON cannot round them."""
    specs = {}
    for feature in features:
        shape = [None, None if feature.holds_ids else feature.width] if feature.is_list else [None]
        specs[feature.name] = tf.TensorSpec(shape, tf.string if feature.holds_ids else tf.float32)
        if feature.weights:
            specs[feature.weights] = tf.TensorSpec(shape, tf.float32)
    return specs


def input_name(column: str) -> str:
    """A column's name in a signature, where TensorFlow allows few characters."""
    if re.fullmatch(r"[A-Za-z0-9][\w.\-]*", column, re.ASCII):
        return column
    name = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", column)
    name = re.sub(r"[^\w.\-]", "_", name)
    return name if name[:1].isalnum() else f"x{name}"


def output_names(names: Sequence[str]) -> dict[str, str]:
    """Each output's name in a signature. Classes that would get one name are numbered."""
    plain = [input_name(name) for name in names]
    return {
        name: own if own == name or plain.count(own) == 1 else f"{own}.{number}"
        for number, (name, own) in enumerate(zip(names, plain, strict=True))
    }


def _trace(function: Signature, specs: Mapping[str, tf.TensorSpec]) -> Signature:
    columns: dict[str, str] = {}
    for column in specs:
        if (other := columns.setdefault(input_name(column), column)) != column:
            raise InputError(f"{column!r} and {other!r} get one name in an export; rename one")
    named = [tf.TensorSpec(specs[c].shape, specs[c].dtype, name) for name, c in columns.items()]

    def signature(*inputs: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return function(dict(zip(specs, inputs, strict=True)))

    return tf.function(signature, autograph=False).get_concrete_function(*named)


def _write_warm_up(folder: Path, signatures: Mapping[str, Mapping[str, tf.TensorSpec]]) -> None:
    """Requests that TensorFlow Serving replays at load, so that no user's is the slow first one.

    They pass through its batching, and a failure there stops the load. So each has one row, and
    a signature with scalar inputs, which cannot be batched, has none.
    """
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for signature, specs in signatures.items():
            if all(spec.shape.rank for spec in specs.values()):
                inputs = warm_up_inputs(signature, specs)
                protos = {input_name(n): tf.make_tensor_proto(one) for n, one in inputs.items()}
                request = {"model_spec": {"signature_name": signature}, "inputs": protos}
                log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
                writer.write(log.SerializeToString())


def warm_up_inputs(signature: str, specs: Mapping[str, tf.TensorSpec]) -> dict[str, tf.Tensor]:
    def filled(name: str, spec: tf.TensorSpec) -> tf.Tensor:
        is_condition = name == "where" and signature in ("filtered", "meets")
        text = "" if signature == "serving_examples" or is_condition else "1"
        value = text if spec.dtype == tf.string else tf.ones([], spec.dtype)
        return tf.fill([length or 1 for length in spec.shape], value)

    return {name: filled(name, spec) for name, spec in specs.items()}
