"""The fused tower, and the FM and wide terms, against the same layers in stock ops."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.test_ops import assert_twins_agree
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.layers import MLP, FactorizationMachine, SharedDense, Wide
from zoo.layers.features import Objective
from zoo.ops.library import stock_ops
from zoo.ops.tower import Fields, Layer, run_tower

SCHEMA = zoo.Schema(
    (
        zoo.Feature("slot"),
        zoo.Feature("tags", "ids"),
        zoo.Feature("ad"),
        zoo.Feature("other_ad", vocabulary="ad"),
        zoo.Feature("sometimes"),
        zoo.Feature("price", "number", buckets=(-1.0, 0.0, 1.0)),
        zoo.Feature("user", table="user"),
        zoo.Feature("seen", "ids", "user", vocabulary="ad"),
        zoo.Feature("age", "number", "user"),
    ),
    ("label",),
    crosses=(("slot", "ad"),),
)


def samples(count):
    random = np.random.RandomState(count)
    users = np.sort(random.randint(count // 7 + 1, size=count))
    return pd.DataFrame(
        {
            "slot": random.randint(3, size=count),
            "tags": [random.randint(9, size=random.randint(4)) for _ in users],
            "ad": random.randint(5000, size=count),
            "other_ad": random.randint(50, size=count),
            "sometimes": random.choice(["a", "b", None], count),
            "price": random.normal(size=count),
            "user": users,
            "seen": [np.arange(user % 5) * user for user in users],
            "age": np.sin(users),
            "label": random.randint(2, size=count),
        }
    )


class Mixed(zoo.Model):
    def __init__(self, mlp, **settings):
        super().__init__(SCHEMA, wide=True, init_scale=0.3, **settings)
        self.mlp, self.side, self.head = mlp, SharedDense(3), zoo.keras.layers.Dense(1)
        self.wide, self.pairs = Wide(), FactorizationMachine()

    def call(self, features):
        side = self.side(features.select("ad", "age"))
        deep = self.head(self.mlp([side, features.without("price"), features.select("price")]))
        return deep + self.wide(features) + self.pairs(features)


def pass_over(model, count):
    """A function that gives the logits in training, all their gradients, and those in scoring."""
    batch = next(BatchReader(open_source(samples(count)), model.schema, count).read())
    model.build_weights()
    random = np.random.RandomState(0)
    for weight in model.trainable_weights:
        weight.assign_add(random.normal(0, 0.05, weight.shape))
    pulled = model.embedder.pull(batch, model.schema, training=True)
    upstream = tf.constant(random.normal(size=(count, 1)), tf.float32)

    def run():
        with tf.GradientTape() as tape:
            tape.watch(pulled.rows)
            logits = model.pulled_logits(batch, pulled, Objective(None, batch.weights))
        found = tape.gradient(logits, (model.trainable_weights, pulled.rows), upstream)
        gradients = map(tf.convert_to_tensor, tf.nest.flatten(found))
        return logits, *gradients, model.pulled_logits(batch, pulled, None)

    return run


@pytest.mark.parametrize(
    ("count", "dim", "units", "options"),
    [
        (700, 16, (128, 64, 32), {}),
        (333, 8, (83, 16, 5), {"activation": "tanh", "dropout": 0.3}),
        (130, 5, (7,), {"activation": "sigmoid", "dropout": 0.5}),
        (1, 24, (40, 104), {"activation": "linear"}),
        (90, 4, (9, 8), {"activation": "prelu"}),
    ],
)
def test_the_tower_its_gradients_and_the_other_terms_equal_the_twin(count, dim, units, options):
    assert_twins_agree(pass_over(Mixed(MLP(units, **options), embed_size=dim), count), 3e-4)


def test_an_mlp_is_one_op_unless_twins_are_asked_for():
    run = pass_over(Mixed(MLP([8, 8, 8])), 20)

    def depths():
        ops = tf.function(run, autograph=False).get_concrete_function().graph.get_operations()
        return sorted(op.get_attr("L") for op in ops if op.type == "ZooRunTowerGrad")

    assert depths() == [1, 3]
    with stock_ops():
        assert depths() == []


def test_a_layer_that_a_subclass_adds_is_not_skipped():
    mlp = MLP([8, 8])
    mlp.stack.append(zoo.keras.layers.Rescaling(3.0))
    assert_twins_agree(pass_over(Mixed(mlp), 20), 1e-4)


def test_a_tower_on_paper():
    rows = tf.constant([[1.0], [10.0]])
    lists = Fields(rows, [1], tf.constant([0, 1, 0]), tf.constant([0, 2, 2, 3]))
    shared = Fields(rows, [0], tf.constant([1, 0, 0]))
    layer = Layer(tf.constant([[1.0], [100.0]]), tf.constant([-2.0]))
    outputs = run_tower([lists, shared], 3, [layer], "relu")
    assert outputs.numpy().tolist() == [[10 + 1100 - 2], [0], [1 + 100 - 2]]
    assert run_tower([Fields(rows[:0], [0])], 0, [Layer(rows[:1], rows[0])], "relu").shape[0] == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rows": [0, 2]}, "outside its matrix"),
        ({"rows": [0]}, "each sample needs a row"),
        ({"rows": [0], "offsets": [0, 2, 1]}, "offsets must rise"),
        ({"columns": [1]}, "each column once"),
    ],
)
def test_a_tower_refuses_tensors_that_do_not_fit(fields, message):
    given = Fields(tf.ones([2, 1]), [0])._replace(**fields)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run_tower([given], 2, [Layer(tf.ones([1, 1]), tf.ones([1]))], "relu")
