import gc
import weakref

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
