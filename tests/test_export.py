import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import zoo
from tests.support import STORED_RUNS, as_request, every_kind, small_model, stock_scores


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    frame, schema = every_kind()
    model = small_model(schema, batch_norm=True, dropout=0.1, init_scale=0.5)
    model.fit(frame, epochs=1, verbose=0)
    path = tmp_path_factory.mktemp("export") / "1"
    model.export(path)
    return model, path, frame.assign(item=frame["item"].where(frame.index % 9 > 0, 12345))


@pytest.fixture(scope="module")
def signatures(exported):
    return tf.saved_model.load(str(exported[1])).signatures


def example(**cells):
    message = tf.train.Example()
    for name, cell in cells.items():
        for value in cell if isinstance(cell, list) else [] if pd.isna(cell) else [cell]:
            feature = message.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            else:
                kind = feature.int64_list if isinstance(value, int) else feature.float_list
                kind.value.append(value)
    return message.SerializeToString()


def test_stock_tensorflow_scores_as_predict_does(exported):
    model, path, frame = exported
    examples = {"examples": [example(**row).hex() for row in frame.to_dict("records")]}
    scores = stock_scores(path, serving_default=as_request(frame), serving_examples=examples)
    np.testing.assert_allclose(scores, [model.predict(frame)[:, 0]] * 4, atol=1e-5, rtol=0)


def test_the_warm_up_requests_run(exported, signatures):
    served = set()
    for record in tf.data.TFRecordDataset(exported[1] / "assets.extra/tf_serving_warmup_requests"):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(one)) for name, one in request.inputs.items()}
        assert np.isfinite(signatures[request.model_spec.signature_name](**inputs)["score"]).all()
        served.add(request.model_spec.signature_name)
    assert served == set(signatures)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"item": 2.0**30}, "`item`: a float cannot hold this id"),
        ({"item": [1, 2]}, "`item`: got several values"),
        ({"price": "3"}, "`price`: a number came as bytes"),
        ({"tags": ["a"]}, "`strength`: not one weight per id"),
        ({"place": [1.0]}, "`place`: a vector has another length"),
    ],
)
def test_a_bad_request_is_refused_by_column(cells, message, signatures):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        signatures["serving_examples"](examples=tf.constant([example(**cells)]))


def test_odd_column_names_get_legal_ones(tmp_path):
    frame = pd.DataFrame({"User ID": ["a", "b"], "价": [1.5, 2.5], "y": [0, 1]})
    model = small_model(zoo.Schema.infer(frame))
    model.train_on_batch(frame)
    model.export(tmp_path / "1")
    serve = tf.saved_model.load(str(tmp_path / "1")).signatures["serving_default"]
    scores = serve(User_ID=tf.constant(["a", "b"]), u4ef7=tf.constant([1.5, 2.5]))["score"]
    np.testing.assert_allclose(scores, model.predict(frame)[:, 0], atol=1e-6)


@pytest.mark.slow
def test_every_export_takes_empty_lists_and_batches_with_onednn_on_and_off(tmp_path):
    names = ["din", "dien", "bst", "dlrm", "xdeepfm", "rocket", "mmoe", "lr", "tagger", "skipgram"]
    for name in names:
        zoo.load_model(STORED_RUNS / name).export(tmp_path / name)
    command = [sys.executable, Path(__file__).with_name("score_empty_requests.py")]
    flag = "TF_ENABLE_ONEDNN_OPTS"
    processes = [
        subprocess.Popen([*command, *own], cwd=tmp_path, env=os.environ | {flag: state})
        for state, own in (("1", names), ("0", names[:2]))  # It is oneDNN that has failed on them.
    ]
    assert [process.wait() for process in processes] == [0, 0]


def test_the_warm_up_fits_any_batching_of_tensorflow_serving(exported, tmp_path):
    zoo.load_model(STORED_RUNS / "skipgram").export(tmp_path / "vectors")
    for path in (exported[1], tmp_path / "vectors"):
        for record in tf.data.TFRecordDataset(path / "assets.extra/tf_serving_warmup_requests"):
            inputs = PredictionLog.FromString(record.numpy()).predict_log.request.inputs
            assert {tf.make_ndarray(one).shape[:1] for one in inputs.values()} == {(1,)}
    signatures = tf.saved_model.load(str(tmp_path / "vectors")).signatures
    together = signatures["similar"](token=["true", "2"], k=[1, 2], type=["", ""])["tokens"]
    first, second = (
        signatures["top_k"](token=[token], k=k, type="")["tokens"].numpy()[0].tolist()
        for token, k in (("true", 1), ("2", 2))
    )
    assert together.numpy().tolist() == [[*first, b""], second]
