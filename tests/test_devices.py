"""No GPU is needed: a second logical CPU stands in for one."""

import json
import subprocess
import sys

import pytest
import tensorflow as tf

import zoo

_TRAIN_ON_TWO_DEVICES = """
import json, tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
from tensorflow.python.framework import kernels
from tests.support import every_kind, read, small_model

frame, schema = every_kind()
report = {"gaps": [], "weights": [], "ops": []}
for arch in ("deepfm", "dcn_v2"):
    one, two = (small_model(schema, arch=arch, batch_norm=True, device=d) for d in ("cpu", "CPU:1"))
    for model in (one, two):
        model.compile("sgd")
        model.fit(frame, verbose=0)
    report["gaps"].append(float(abs(one.predict(frame) - two.predict(frame)).max()))
    report["weights"] += [weight.device[-5:] for weight in two.weights]
    for step in two.traced.graphs.values():
        for op in step.graph.get_operations():
            on = {one.device_type for one in kernels.get_registered_kernels_for_op(op.type).kernel}
            report["ops"].append([op.type, op.device[-5:], bool(on & {"GPU", "DEFAULT"})])
print(json.dumps(report))
"""


@pytest.mark.slow
def test_the_dense_part_moves_and_the_tables_stay():
    report = json.loads(subprocess.check_output([sys.executable, "-c", _TRAIN_ON_TWO_DEVICES]))
    assert max(report["gaps"]) < 1e-5
    assert set(report["weights"]) == {"CPU:1"}
    assert {device for op, device, _ in report["ops"] if op.startswith("Zoo")} == {"CPU:0"}
    assert {device for op, device, _ in report["ops"] if op == "MatMul"} == {"CPU:1"}
    assert not {op for op, device, on_gpu in report["ops"] if device == "CPU:1" and not on_gpu}


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="there is a GPU")
def test_a_missing_gpu_is_an_error(schema):
    with pytest.raises(zoo.InputError, match="sees no GPU"):
        zoo.models.DeepCTR(schema, device="gpu")
