"""The base of our own callbacks."""

import tf_keras as keras


class Callback(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self._supports_tf_logs = True  # Or Keras would convert the logs after every step.
