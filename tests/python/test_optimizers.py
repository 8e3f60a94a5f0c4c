"""Schedules, clipping and weight decay against Keras, and keeping what eager training made."""

import pickle
from dataclasses import dataclass, field

import keras
import numpy as np
import pytest
import tensorflow as tf

import tenon
from tenon import nn, optimizers

SCHEDULES = keras.optimizers.schedules
TARGET = np.float32([[3, -2], [1, 5]])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optimizers.linear_schedule(1, 0.2, 7), SCHEDULES.PolynomialDecay(1.0, 7, 0.2)),
        (optimizers.exponential_decay(2, 0.5, 3), SCHEDULES.ExponentialDecay(2.0, 3, 0.5)),
        (
            optimizers.exponential_decay(2, 0.5, 3, staircase=True),
            SCHEDULES.ExponentialDecay(2.0, 3, 0.5, staircase=True),
        ),
        (optimizers.cosine_decay(2, 8, last=0.5), SCHEDULES.CosineDecay(2.0, 8, 0.25)),
        (
            optimizers.cosine_decay(2, 9, warmup_steps=3),
            SCHEDULES.CosineDecay(0.0, 6, warmup_target=2.0, warmup_steps=3),
        ),
        (
            optimizers.piecewise_constant([2, 6], [3, 2, 1]),
            SCHEDULES.PiecewiseConstantDecay([1, 5], [3.0, 2.0, 1.0]),
        ),
    ],
)
def test_schedules(ours, theirs):
    expected = [float(theirs(step)) for step in range(12)]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours))(np.arange(12)), expected, atol=1e-6)


def loss_of(w, b):
    return ((w - TARGET) ** 2).sum() + ((b - 4) ** 2).sum()


def stepper(way, optimizer, dtype="float32"):
    """A function that takes a step, and one that reads the two variables."""
    first = np.ones((2, 2), dtype), np.ones(2, dtype)
    if way == "graph":
        graph = tenon.Graph()
        variables = [graph.variable(name, x) for name, x in zip("wb", first, strict=True)]
        step, session = optimizer.minimize(loss_of(*variables)), tenon.Session(graph)
        return lambda: session.run(step), lambda: session.run(variables)
    variables = [tenon.variable(x) for x in first]

    def step():
        with tenon.Tape():
            optimizer.minimize(loss_of(*variables))

    return tenon.function(step) if way == "traced" else step, lambda: variables


@pytest.mark.parametrize("way", ["eager", "traced", "graph"])
@pytest.mark.parametrize("kind", ["SGD", "AdamW"])
def test_scheduled_and_clipped_steps_match_keras(way, kind):
    options = {"weight_decay": 0.3} if kind == "AdamW" else {}
    rate = SCHEDULES.ExponentialDecay(0.5, 1, 0.8)
    # Keras rounds 0.999 in one place and not in another, so this takes a beta that is exact.
    betas = {"beta_2": 0.875} if kind == "AdamW" else {}
    theirs = getattr(keras.optimizers, kind)(rate, global_clipnorm=10, **options, **betas)
    w, b = keras.Variable(np.ones((2, 2), "float32")), keras.Variable(np.ones(2, "float32"))
    if kind == "AdamW":
        theirs.exclude_from_weight_decay([b])
        options |= {"beta2": 0.875, "decays": lambda variable: variable.ndim > 1}
    ours = getattr(optimizers, kind)(lambda step: 0.5 * 0.8**step, clip_norm=10, **options)
    step, read = stepper(way, ours)
    for _ in range(5):
        theirs.apply([2 * (w - TARGET), 2 * (b - 4)], [w, b])
        step()
    for actual, expected in zip(read(), (w, b), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), rtol=2e-5)


def test_half_precision_weights_decay_by_steps_too_small_for_them():
    w = tenon.variable(np.float16([1]))
    optimizer = optimizers.AdamW(1e-3, weight_decay=0.1)
    for _ in range(100):
        optimizer.apply_gradients([np.float16([0])], [w])
    assert w.item() == pytest.approx(0.9999**100, abs=5e-4)


def test_clipping_by_global_norm():
    tree = {"a": np.float32([3]), "b": [np.float32([[4]])]}
    assert optimizers.global_norm(tree).item() == 5
    clipped = optimizers.clip_by_global_norm(tree, 2.5)
    assert (clipped["a"].tolist(), clipped["b"][0].tolist()) == ([1.5], [[2]])
    assert optimizers.clip_by_global_norm(tree, 6)["a"].tolist() == [3]
    assert optimizers.clip_by_global_norm([np.float32([0])], 1)[0].tolist() == [0]


@dataclass(frozen=True)
class Line:
    slope: tenon.Value
    offset: tenon.Value
    power: int = field(default=1, metadata={"static": True})
    label: str = "line"

    def __call__(self, x):
        return self.slope * x**self.power + self.offset


def new_line(dtype="float32"):
    return Line(tenon.variable(np.ones(2, dtype)), tenon.variable(np.zeros((), dtype)), 2)


def test_parameters_may_sit_in_dataclasses():
    line = new_line()
    slopes = tenon.function(tenon.grad(lambda line, x: line(x).sum()))(line, np.float32([2, 3]))
    assert (slopes.slope.tolist(), slopes.offset.item(), slopes.power) == ([4, 9], 2, 2)
    optimizers.SGD(0.5).apply_gradients(slopes, line)
    assert line.slope.tolist() == [-1, -3.5]


MAKERS = {
    "sgd": lambda: optimizers.SGD(optimizers.linear_schedule(0.1, 0, 9)),
    "momentum": lambda: optimizers.SGD(0.01, momentum=0.9),
    "adagrad": optimizers.Adagrad,
    "rms": lambda: optimizers.RMSprop(momentum=0.5),
    "adam": lambda: optimizers.AdamW(optimizers.cosine_decay(0.1, 9, warmup_steps=2)),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", MAKERS)
def test_training_resumes_exactly(name, dtype, tmp_path):
    def start():
        line, optimizer = new_line(dtype), MAKERS[name]()

        @tenon.function
        def step():
            x = tenon.random.uniform([2], seed=11).astype(dtype)
            optimizer.minimize(((line(x) - 3) ** 2).sum(), line)

        return line, optimizer, step

    line, optimizer, step = start()
    for number in range(6):
        if number == 3:
            tenon.save_checkpoint(line, tmp_path / "state", optimizer=optimizer)
        step()
    assert tf.train.load_variable(str(tmp_path / "state"), "slope").shape == (2,)
    for earlier_steps in (0, 1):
        again, optimizer, step = start()
        for _ in range(earlier_steps):
            step()
        tenon.restore_checkpoint(again, tmp_path / "state", optimizer=optimizer)
        for _ in range(3):
            step()
        assert again.slope.tolist() == line.slope.tolist()


def test_another_optimizers_state_is_refused(tmp_path):
    line = new_line()
    tenon.save_checkpoint(line, tmp_path / "state", optimizer=optimizers.RMSprop())
    line.offset.assign(7)
    with pytest.raises(tenon.Error, match="ApplyMomentum/velocity"):
        tenon.restore_checkpoint(line, tmp_path / "state", optimizer=MAKERS["momentum"]())
    assert line.offset.item() == 7


def in_tensorflow(folder, key="serving_default", **inputs):
    loaded = tf.saved_model.load(folder)
    outputs = loaded.signatures[key](**{name: tf.constant(x) for name, x in inputs.items()})
    return {name: output.numpy() for name, output in outputs.items()}


def test_a_function_over_eager_variables_is_saved_in_one_call(tmp_path):
    layer, shift = nn.Dense(2, 300, name="a layer"), tenon.array(np.float32([1, 2]))
    norm = nn.BatchNorm(300)

    def predict(scale, Rows):
        return {"y": norm(layer(Rows + shift)) * scale, "count": tenon.shape(Rows)[0]}

    inputs = {"Rows": tenon.Spec("float32", [None, 2]), "scale": tenon.Spec("float32", [])}
    tenon.save_model(predict, tmp_path / "model", inputs=inputs)
    expected = predict(3, TARGET)["y"].numpy()
    layer.bias.assign(layer.bias + 1)
    given = {"Rows": TARGET, "scale": np.float32(3)}
    model = tenon.load(tmp_path / "model")
    for outputs in (in_tensorflow(tmp_path / "model", **given), model(given)):
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-5)
        assert outputs["count"] == 2
    assert layer.kernel.numpy().tobytes() not in (tmp_path / "model/saved_model.pb").read_bytes()
    assert len(tenon.trainable_variables(model.call()["y"])) == 4


def test_signatures_share_their_variables(tmp_path):
    total, scalar = tenon.variable(1.0), tenon.Spec("float32", [])

    @tenon.function
    def add(amount):
        return total.assign(total + amount), total + 0

    read = tenon.function(lambda: (total * 2, total * 3))
    tenon.save_model({"add": add.trace(scalar), "read": read.trace()}, tmp_path / "model")
    signatures = tenon.load(tmp_path / "model").signatures
    assert signatures["add"](amount=4) == {"output_1": 5}
    assert signatures["read"]() == {"output_0": 10, "output_1": 15}
    assert in_tensorflow(tmp_path / "model", "read") == {"output_0": 2, "output_1": 3}
    assert total.item() == 1


@dataclass
class Loose:
    weight: tenon.Value
    heads: int = 2


def minimize(variables, optimizer=None):
    w = tenon.variable(1.0)
    with tenon.Tape():
        (optimizer or optimizers.SGD()).minimize(w * w, variables(w))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimizers.Adam("0.1"), "learning_rate must be a number, a scalar value or a"),
        (lambda: optimizers.Adam(beta1=None), "beta1 must be a number, not None"),
        (lambda: optimizers.AdamW(decays=["w"]), "decays must be a function"),
        (lambda: minimize(lambda w: w, optimizers.SGD(lambda step: "x")), "learning_rate returns"),
        (lambda: minimize(lambda w: w, optimizers.SGD(clip_norm=0)), "clip_norm must be above 0"),
        (lambda: minimize(Loose), r"variables\['heads'\] must be a variable, or a field with"),
        (lambda: optimizers.cosine_decay(1, 5, warmup_steps=5), "warmup_steps must be"),
        (lambda: optimizers.piecewise_constant([1], [1]), "1 boundaries need 2 rates"),
        (lambda: tenon.save_checkpoint({"a": {"b": 1}}, "x"), r"source\['a/b'\] must be an eager"),
        (lambda: tenon.save_checkpoint(Loose(np.ones(2)), "x"), r"source\['weight'\] must be"),
        (lambda: tenon.save_checkpoint(new_line(), "x", optimizer="adam"), "optimizer must be"),
        (lambda: tenon.save_model(new_line(), "x"), "inputs must be a dict with a tenon.Spec"),
        (lambda: tenon.save_model(new_line(), "x", inputs={"x": [2]}), r"inputs\['x'\] must be"),
        (lambda: tenon.save_model(3, "x"), "source must be a session, a model, a graph or a"),
    ],
)
def test_a_wrong_argument_is_named(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((TypeError, tenon.Error), match=message):
        call()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("kind", ["Adam", "RMSprop", "SGD"])
def test_a_lazy_optimizer_leaves_the_rows_that_were_not_read(kind, traced):
    def moved_rows(lazy):
        options = {} if kind == "Adam" else {"momentum": 0.5}
        table, optimizer = nn.Embedding(3, 2), getattr(optimizers, kind)(0.1, lazy=lazy, **options)

        def step(ids):
            with tenon.Tape():
                optimizer.minimize(table(ids).sum(), table)

        run = tenon.function(step) if traced else step
        run(np.int32([0]))
        before = table.table.numpy()
        run(np.int32([1]))
        return (table.table.numpy() != before).any(axis=1).tolist()

    assert moved_rows(lazy=False) == [True, True, False]
    assert moved_rows(lazy=True) == [False, True, False]
