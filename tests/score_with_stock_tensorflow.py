"""Scores the JSON requests on stdin with an export, through the v2 and then the v1 loader."""

import json
import sys

import tensorflow as tf

export, requests = sys.argv[1], json.load(sys.stdin)
for inputs in requests.values():
    if "examples" in inputs:
        inputs["examples"] = [bytes.fromhex(one) for one in inputs["examples"]]

scores = []
loaded = tf.saved_model.load(export)
for name, inputs in requests.items():
    signature = loaded.signatures[name]
    specs = signature.structured_input_signature[1]
    tensors = {key: tf.constant(value, specs[key].dtype) for key, value in inputs.items()}
    scores.append(signature(**tensors)["score"].numpy().tolist())

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signatures = tf.compat.v1.saved_model.loader.load(session, ["serve"], export).signature_def
    for name, inputs in requests.items():
        feed = {signatures[name].inputs[key].name: value for key, value in inputs.items()}
        scores.append(session.run(signatures[name].outputs["score"].name, feed).tolist())

assert not {"zoo", "tensorflow_recommenders_addons"} & set(sys.modules)
print(json.dumps(scores))
