"""DeepCTR-Torch's DeepFM on the CPU, set up for speed."""

import time
from collections.abc import Sequence
from unittest import mock

import numpy as np

from benchmarks.harness import Figures


def train(
    ids: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    dim: int,
    units: Sequence[int],
    batch: int,
) -> Figures:
    """Each column of `ids` counts from 0 without gaps.

    The library's defaults would update and penalise every row in every step, and its `fit` cuts
    batches a sample at a time. So this has sparse gradients, no penalty, and a loop of its own.
    """
    mock.patch("requests.get").start()  # Its import looks for a newer version.
    import torch
    from deepctr_torch.inputs import DenseFeat, SparseFeat
    from deepctr_torch.models import DeepFM

    columns = [SparseFeat(f"id_{i}", size, dim) for i, size in enumerate(ids.max(axis=0) + 1)]
    columns.append(DenseFeat("numbers", numbers.shape[1]))
    model = DeepFM(columns, columns, dnn_hidden_units=units, l2_reg_linear=0, l2_reg_embedding=0)
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.sparse = True
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.01)
    inputs = torch.tensor(np.hstack([ids, numbers]), dtype=torch.float32).split(batch)
    marks, losses = [], []
    for some, wanted in zip(inputs, torch.tensor(labels).split(batch), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy(model(some)[:, 0], wanted)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        marks.append(time.perf_counter())
    speed = batch * (len(marks) - 5) / (marks[-1] - marks[4])
    return {"samples_per_s": speed, "loss": float(np.mean(losses))}
