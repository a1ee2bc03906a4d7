"""Where the dense part of a model runs. The tables always stay on the host."""

import tensorflow as tf

from zoo.core.errors import InputError, unknown
from zoo.embedding.table import HOST


def find_device(device: str) -> str:
    """Takes `auto`, `cpu`, `gpu`, or the name of one logical device, such as `GPU:1`."""
    gpus = [gpu.name for gpu in tf.config.list_logical_devices("GPU") if "/job:" not in gpu.name]
    if device == "gpu" and not gpus:
        raise InputError(
            "device is gpu, but TensorFlow sees no GPU. Check the driver with nvidia-smi and "
            f"install 'tensorflow[and-cuda]=={tf.__version__}', or use the cpu"
        )
    if device in ("auto", "cpu", "gpu"):
        return gpus[0] if gpus and device != "cpu" else HOST
    names = {
        one.name.removeprefix("/device:"): one.name for one in tf.config.list_logical_devices()
    }
    if (name := device.upper().removeprefix("/").removeprefix("DEVICE:")) not in names:
        raise unknown("device", device, ["auto", "cpu", "gpu", *names])
    return names[name]
