"""Sends empty lists and empty batches to every signature of some exports, in stock TensorFlow."""

import sys

import numpy as np
import tensorflow as tf

for export in sys.argv[1:]:
    for signature in tf.saved_model.load(export).signatures.values():
        specs = signature.structured_input_signature[1]
        for rows, width in [(0, 0), (0, 2), (1, 0), (1, 1), (2, 0)]:
            inputs = {
                name: tf.zeros(
                    [size or own for size, own in zip(spec.shape, (rows, width), strict=False)],
                    spec.dtype,
                )
                for name, spec in specs.items()
            }
            for output in signature(**inputs).values():
                assert len(output) == rows
                assert output.dtype != tf.float32 or np.isfinite(output).all()
