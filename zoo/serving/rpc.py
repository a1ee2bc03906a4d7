"""TensorFlow Serving's gRPC methods Predict, GetModelMetadata and GetModelStatus."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf.message import Message
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from zoo.core.errors import InputError, unknown
from zoo.serving.service import DEFAULT_SIGNATURE, Refusal, Service
from zoo.serving.watcher import Served

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
# A call holds a thread even while it stalls in mid-upload. grpc.aio needs none, but is slower.
_MOST_CALLS = 4096
_INTEGERS = (tf.int32, tf.int64, tf.uint32, tf.uint64)
_TAKEN = {
    tf.string: (tf.string, tf.bool, *_INTEGERS),
    tf.float32: (tf.float32, tf.float64, tf.bool, *_INTEGERS),
}


def rpc_server(service: Service) -> grpc.Server:
    # By default, two servers would share a port without a word.
    options = [("grpc.max_receive_message_length", service.max_bytes), ("grpc.so_reuseport", 0)]
    server = grpc.server(ThreadPoolExecutor(_MOST_CALLS), options=options)
    methods = _Methods(service)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(methods, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(methods, server)
    return server


def _with_status(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    @functools.wraps(method)
    def answer(self: Any, request: Message, context: grpc.ServicerContext) -> Message:
        try:
            return method(self, request)
        except Refusal as refusal:
            context.abort(_CODES.get(refusal.status, grpc.StatusCode.INTERNAL), str(refusal))

    return answer


def _choice(spec: Message) -> tuple[str, int | None, str]:
    return spec.name, spec.version.value if spec.HasField("version") else None, spec.version_label


def _spec(request: Message, served: Served) -> dict[str, object]:
    return {"name": request.model_spec.name, "version": {"value": served.version}}


class _Methods(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, service: Service) -> None:
        self._service = service

    @_with_status
    def Predict(self, request: Message) -> Message:
        with self._service.counted("grpc"):
            return self._service.waiting_for_turn(self._answer, request)

    def _answer(self, request: Message) -> Message:
        served = self._service.find(*_choice(request.model_spec), draws=True)
        signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
        specs = self._service.specs(served, signature)
        used = self._service.used_inputs(served, signature, request.inputs)
        inputs = {name: self._array(name, request.inputs[name], specs[name].dtype) for name in used}
        syntaxes = self._service.syntaxes(served)
        for name in (n for n in inputs if n in syntaxes and inputs[n].ndim == 1):
            inputs[name] = inputs[name][:, None]  # A list's text, or its one item.
        outputs = self._service.answer(request.model_spec.name, served, signature, inputs)
        spec = _spec(request, served) | {"signature_name": signature}
        response = predict_pb2.PredictResponse(model_spec=spec)
        for name in request.output_filter or outputs:
            if name not in outputs:
                raise unknown("output", name[:80], outputs)
            _fill(response.outputs[name], outputs[name])
        return response

    def _array(self, name: str, proto: Message, wanted: tf.DType) -> np.ndarray:
        shape = [dim.size for dim in proto.tensor_shape.dim]
        if proto.dtype not in [one.as_datatype_enum for one in _TAKEN.get(wanted, [wanted])]:
            raise InputError(f"input {name!r} must be of the type {wanted.name}")
        self._service.require_size(name, math.prod(max(size, 1) for size in shape))
        try:
            if min(shape, default=0) < 0:
                raise ValueError
            if proto.dtype == tf.string.as_datatype_enum:
                return np.array(proto.string_val[:], object).reshape(shape)
            array = tf.make_ndarray(proto)
        except ValueError:
            raise InputError(
                f"the values of input {name!r} do not fill its shape {shape}"
            ) from None
        return (
            array.astype("S").astype(object) if wanted == tf.string else array.astype(wanted.name)
        )

    @_with_status
    def GetModelMetadata(self, request: Message) -> Message:
        served = self._service.find(*_choice(request.model_spec))
        response = get_model_metadata_pb2.GetModelMetadataResponse(
            model_spec=_spec(request, served)
        )
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=served.signature_defs)
        response.metadata["signature_def"].Pack(signatures)
        return response

    @_with_status
    def GetModelStatus(self, request: Message) -> Message:
        loaded = self._service.loaded(*_choice(request.model_spec))
        entries = [{"version": version, "state": "AVAILABLE"} for version in loaded]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=entries)


def _fill(proto: Message, array: np.ndarray) -> None:
    """In the typed fields, where TensorFlow Serving's clients look, and not as raw bytes."""
    proto.dtype = tf.as_dtype(array.dtype).as_datatype_enum
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    field = {"f": "float_val", "b": "bool_val", "O": "string_val"}.get(array.dtype.kind)
    field = field or ("int64_val" if array.dtype == np.int64 else "int_val")
    getattr(proto, field).extend(array.reshape(-1).tolist())
