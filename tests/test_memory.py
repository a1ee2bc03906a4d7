import gc
import weakref

import pytest

import zoo
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader


def test_a_batch_is_freed_without_waiting_for_the_garbage_collector():
    source = open_source(zoo.generated.click_log(100).drop(columns="chance"))
    reader = BatchReader(source, zoo.Schema.infer(source, label="click"), 10)
    gc.disable()
    try:
        seen = [weakref.ref(batch.tensors()[0]) for batch in reader.read()]
        assert [one() is None for one in seen] == [True] * 10
    finally:
        gc.enable()


class OwnSGD(zoo.keras.optimizers.legacy.SGD):
    def apply_gradients(self, pairs):
        return super().apply_gradients(pairs)


def trained(optimizer):
    frame = zoo.generated.click_log(400).drop(columns="chance")
    model = zoo.models.DeepCTR(zoo.Schema.infer(frame, label="click"), hidden_units=[4])
    model.compile(optimizer)
    model.fit(frame, batch_size=10, verbose=0)
    return model


@pytest.mark.parametrize("optimizer", [lambda: "adam", zoo.keras.optimizers.Adam])
def test_a_trained_model_takes_its_rows_with_it(optimizer):
    handle = weakref.ref(trained(optimizer()).tables[0].handle)
    for _ in range(2):  # The first frees the functions, and the second their graphs.
        gc.collect()
    assert handle() is None


def test_an_optimizer_may_override_apply_gradients():
    assert trained(OwnSGD()).optimizer.iterations == 40
