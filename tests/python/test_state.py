"""Variables, optimisers and random streams keep their state, and keep it to themselves."""

import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tenon
from tenon import optimizers

LOST = "one update would be lost"


@pytest.mark.parametrize(
    "read",
    [
        lambda w: w.astype(w.dtype),
        lambda w: +w,
        lambda w: w[()],
        lambda w: w.squeeze(()),
        lambda w: tenon.flip(w, ()),
        lambda w: tenon.concatenate([w]),
        lambda w: tenon.repeat(w, 1, 0),
        lambda w: tenon.array(w, w.dtype),
        lambda w: tenon.cond(True, lambda: w, lambda: w),
        lambda w: tenon.vjp(lambda x: x, [[0.0]], [w[0]])[1][0][0],
        lambda w: tenon.vjp(lambda x: x, [np.zeros(1, np.float32)], w)[1][0],
    ],
)
def test_a_result_does_not_change_with_its_variable(read):
    w = tenon.variable([1.0])
    reading = read(w)
    w.assign([2])
    assert reading.item() == 1


@pytest.mark.parametrize(
    "store",
    [
        lambda n, x: (n.assign(x), n)[1],
        lambda n, x: n.at[:].set(x),
        lambda n, x: n.at[:].add(x),
        lambda n, x: tenon.function(lambda y: (n.assign(y), n)[1])(np.asarray(x)),
    ],
)
@pytest.mark.parametrize("form", [list, np.array, tenon.array])
def test_integers_take_only_what_they_can_hold(store, form):
    n = tenon.variable([0, 0])
    for wrong in [1.5, 2], [np.nan, 1], [2**40, 1]:
        with pytest.raises(ValueError, match=r"cannot (hold|be held)"):
            store(n, form(wrong))
    assert n.tolist() == [0, 0]
    assert store(n, form([3.0, -4.0])).tolist() == [3, -4]


def test_no_other_implicit_conversion_truncates():
    half = tenon.array(0.5)
    assert tenon.pad([1], 1, constant_values=half * 4).tolist() == [2, 1, 2]
    with pytest.raises(ValueError, match="cannot be held"):
        tenon.pad([1], 1, constant_values=half)
    with pytest.raises(ValueError, match="cannot be held"):
        tenon.random.randint(half, 3)
    with pytest.raises(IndexError, match="must be integers"):
        tenon.arange(3)[half:]
    with pytest.raises(ValueError, match="cannot be held"):
        tenon.variable(0.0).assign(tenon.array(np.complex64(1j)))
    n = tenon.variable([0])
    n.assign([16777217.0])
    assert (n.item(), tenon.array(1.5).astype("int32").item()) == (16777217, 1)


@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (lambda: optimizers.SGD(0.1, momentum=0.9), lambda: keras.optimizers.SGD(0.1, 0.9)),
        (lambda: optimizers.Adagrad(0.1), lambda: keras.optimizers.Adagrad(0.1)),
        (lambda: optimizers.RMSprop(0.1), lambda: keras.optimizers.RMSprop(0.1)),
        (lambda: optimizers.Adam(0.1), lambda: keras.optimizers.Adam(0.1)),
    ],
)
def test_each_optimizer_has_its_own_state_as_in_keras(make, reference):
    w, theirs = tenon.variable(1.0), keras.Variable(1.0)
    first, second = (make(), reference()), (make(), reference())
    for slope, (own, other) in enumerate([first, first, second, first, second], start=1):
        own.apply_gradients([float(slope)], [w])
        other.apply_gradients([(tf.constant(float(slope)), theirs)])
        assert_allclose(w.item(), theirs.numpy(), rtol=1e-4)


def test_a_variable_that_joins_late_starts_at_adams_first_step():
    head, base, adam = tenon.variable(0.0), tenon.variable(0.0), optimizers.Adam(0.1)
    for _ in range(50):
        adam.apply_gradients([1.0], [head])
    adam.apply_gradients([1.0, 1.0], [head, base])
    assert_allclose([head.item(), base.item()], [-5.1, -0.1], rtol=1e-4)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_an_optimizer_is_a_new_one(duplicate):
    w, sgd = tenon.variable(0.0), optimizers.SGD(1.0, momentum=0.5)
    sgd.apply_gradients([1.0], [w])
    duplicate(sgd).apply_gradients([1.0], [w])
    assert w == -2


@pytest.mark.parametrize("is_eager", [True, False])
def test_all_traces_of_a_step_share_the_optimizers_state(is_eager):
    graph, sgd = tenon.Graph(), optimizers.SGD(1.0, momentum=0.5)
    w = tenon.variable(0.0) if is_eager else graph.variable("w", 0.0)
    step = tenon.function(lambda x: sgd.minimize((w * x).mean()))
    session = tenon.Session(graph)
    for size in 2, 3:
        effect = step(np.ones(size, np.float32))
        is_eager or session.run(effect)
    assert (w if is_eager else session.run(w)) == -2.5


def racing_writes(w):
    step = optimizers.Adam().minimize(w * w)
    add = tenon.function(lambda: (w.assign(w + 1), w)[1])
    in_branch = tenon.cond(w > 0, lambda: (w.assign(0), w)[1], lambda: w)
    in_loop = tenon.while_loop(lambda i: i < 2, lambda i: (w.assign(w + 1), i + 1)[1], w * 0)
    decay = w.assign(w * 0.5)
    pairs = [(step, decay), (decay, w.assign(3)), (add(), add()), (add(), step)]
    return [*pairs, (in_branch, decay), (in_loop, step), (w.assign(w + add()),)]


@pytest.mark.parametrize("case", range(7))
def test_writes_that_would_undo_each_other_are_refused(case):
    w = tenon.Graph().variable("w", 1.0)
    writes = racing_writes(w)[case]
    session = tenon.Session(w.graph)
    for run in (
        lambda: session.run(tenon.group(*writes)),
        lambda: session.run(writes[::-1]),
        tenon.Evaluator(writes, session=session).evaluate,
    ):
        with pytest.raises(ValueError, match=LOST):
            run()
    assert session.run(w) == 1


def test_writes_that_keep_both_updates_run():
    w = tenon.Graph().variable("w", 1.0)
    session = tenon.Session(w.graph)
    session.run([optimizers.SGD(1.0).minimize(w), optimizers.SGD(2.0).minimize(w)])
    assert session.run(w) == -2
    add = tenon.function(lambda x: (w.assign(w + x), x + 1)[1])
    session.run(add(add(w.graph.constant(1.0))))
    assert session.run(w) == 1
    session.run(tenon.cond(w > 0, lambda: w.assign(5), lambda: w.assign(6)))
    assert session.run(w) == 5


def test_feeding_back_does_not_undo_a_step():
    w = tenon.Graph().variable("w", 1.0)
    with pytest.raises(ValueError, match="would be lost"):
        tenon.Evaluator(optimizers.SGD().minimize(w)).feed_back(w * 0.5, w)


@pytest.mark.parametrize("use_resource", [True, False])
def test_a_loaded_graphs_unordered_writes_still_run(load_graph, use_resource):
    def build():
        w = tf.compat.v1.Variable(0.0, use_resource=use_resource, name="w")
        tf.group(w.assign(2.0), w.assign(2.0), name="both")

    model = load_graph(build)
    (w,) = model.graph.variables()
    model.session.run(targets=["both"])
    assert model.session.run(w) == 2
    with pytest.raises(ValueError, match=LOST):
        model.session.run(targets=["both", w.assign(w + 1)])


def test_a_value_of_another_graph_is_refused(houses):
    (x, y), (other_x, other_y) = [(x := tenon.Graph().input("x"), x * k) for k in (2, 3)]
    session = tenon.Session(x.graph)
    for call in (
        lambda: session.run(other_y, {x: 1}),
        lambda: session.run(y, {other_x: 1}),
        lambda: session.run(y, {x: 1}, targets=[other_y]),
        lambda: session.run({"effect": tenon.group(other_y)}, {x: 1}),
        lambda: tenon.Evaluator(other_y, session=session),
        lambda: tenon.Evaluator(y)[other_y],
        lambda: tenon.save_model(session, "unused", inputs={"x": x}, outputs={"y": other_y}),
        lambda: tenon.concatenate_graphs([tenon.GraphSpec(x.graph, [x], [other_y])]),
        lambda: tenon.load(houses).run({other_x: 1}),
        lambda: tenon.load(houses).run({}, [other_y]),
    ):
        with pytest.raises(ValueError, match="another graph"):
            call()
    assert session.run(other_y.name, {other_x.name: 1}) == 2


def test_eager_variables_are_saved_and_restored(tmp_path):
    w, n = tenon.variable([1.0, 2.0], name="w"), tenon.variable(7, name="n")
    for variables, key in ([w, n], "w"), ({"layer": {"weights": [w]}, "n": n}, "layer/weights/0"):
        tenon.save_checkpoint(variables, tmp_path / "saved")
        assert tf.train.load_variable(str(tmp_path / "saved"), key).tolist() == [1, 2]
        w.assign([0, 0]), n.assign(0)
        tenon.restore_checkpoint(variables, tmp_path / "saved")
        assert (w.tolist(), n.item()) == ([1, 2], 7)

    n.assign(0)
    for wrong, message in (
        ({"n": n, "other": w}, "other"),
        ({"n": n, "layer/weights/0": n}, "holds"),
    ):
        with pytest.raises(tenon.Error, match=message):
            tenon.restore_checkpoint(wrong, tmp_path / "saved")
    assert n == 0
    with pytest.raises(ValueError, match="two variables"):
        tenon.save_checkpoint([tenon.variable(0), tenon.variable(1)], tmp_path / "unused")


@pytest.mark.parametrize("save", [tenon.save_checkpoint, tenon.save_graph, tenon.save_meta_graph])
def test_the_eager_context_is_not_saved_as_an_empty_graph(save, tmp_path):
    with pytest.raises(ValueError, match="pass the variables"):
        save(tenon.variable(1.0).graph, tmp_path / "saved")
    assert list(tmp_path.iterdir()) == []


def noisy_session():
    graph = tenon.Graph()
    w = graph.variable("w", tenon.random.normal(8, seed=3, graph=graph))
    inner = tenon.function(lambda x: x + tenon.random.uniform(8, seed=2))
    return tenon.Session(graph), inner(tenon.nn.dropout(w, 0.5, seed=1)).named("y")


@pytest.mark.parametrize("steps", [0, 3])
def test_a_resumed_run_goes_on_with_its_seeded_draws(steps, tmp_path):
    session, y = noisy_session()
    for _ in range(steps):
        session.run(y)
    tenon.save_checkpoint(session, tmp_path / "saved")
    tenon.save_meta_graph(session, tmp_path / "net.meta")
    expected = [session.run(y).tolist() for _ in range(2)]
    assert expected[0] != expected[1]

    fresh, _ = noisy_session()
    for target in session, fresh:
        tenon.restore_checkpoint(target, tmp_path / "saved")
    for resumed in session, fresh, tenon.load(tmp_path / "net.meta").session:
        assert [resumed.run("y").tolist() for _ in range(2)] == expected

    with tf.Graph().as_default(), tf.compat.v1.Session() as theirs:
        saver = tf.compat.v1.train.import_meta_graph(str(tmp_path / "net.meta"))
        saver.restore(theirs, str(tmp_path / "saved"))
        assert_allclose(theirs.run("w/Read:0"), session.run("w/Read"))


def test_resumed_eager_code_goes_on_with_its_seeded_draws(tmp_path):
    w = tenon.variable(0.0)
    traced = tenon.function(lambda: tenon.random.normal(4, seed=901))

    def draw():
        return [tenon.random.uniform(4, seed=900).tolist(), traced().tolist()]

    draw()
    tenon.save_checkpoint(w, tmp_path / "saved")
    expected = draw()
    tenon.restore_checkpoint(w, tmp_path / "saved")
    assert draw() == expected != draw()


def test_a_seed_is_not_forgotten_for_others():
    first = tenon.random.uniform(4, seed=-1).tolist()
    for seed in range(10_000, 15_000):
        tenon.random.uniform(seed=seed)
    assert tenon.random.uniform(4, seed=-1).tolist() != first


def test_a_checkpoint_restores_mutable_tables(houses, tmp_path):
    trained, fresh = tenon.load(houses), tenon.load(houses)
    trained.signatures["adjust"](rate=3, town="Bern", extra=10)
    fresh.signatures["adjust"](rate=1, town="Basel", extra=1)
    tenon.save_checkpoint(trained, tmp_path / "saved")
    tenon.restore_checkpoint(fresh, tmp_path / "saved")
    assert fresh(area=[1, 1], town=["Bern", "Basel"])["price"].tolist() == [[13], [3]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mode", ["graph", "eager", "function"])
@pytest.mark.parametrize("kind", [optimizers.Adam, optimizers.RMSprop, optimizers.Adagrad])
def test_a_half_precision_variable_trains_as_a_float32_one_does(kind, mode, dtype):
    def train(dtype):
        graph, optimizer = tenon.Graph(), kind(1e-3)
        first, slope = tenon.array([1, -2], dtype), tenon.array([2**-10, -0.5], dtype)
        w = graph.variable("w", first) if mode == "graph" else tenon.variable(first)

        def step():
            return optimizer.apply_gradients([slope], [w])

        if mode == "graph":
            evaluator = tenon.Evaluator(step())
        run = {"graph": lambda: evaluator.evaluate(), "eager": step}.get(mode, tenon.function(step))
        for _ in range(100):
            run()
        return evaluator[w] if mode == "graph" else w.numpy()

    half_a_unit = 2**-11 if dtype == "float16" else 2**-8
    assert_allclose(train(dtype), train("float32"), rtol=half_a_unit)


def test_a_checkpoint_with_half_precision_slots_is_restored(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as theirs:
        stored = {name: tf.Variable(np.float16(4)) for name in ("w", "w/velocity")}
        theirs.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver(stored).save(theirs, str(tmp_path / "saved"))
    w = tenon.Graph().variable("w", np.float16(0))
    session, step = tenon.Session(w.graph), optimizers.SGD(1.0, momentum=0.5).minimize(w)
    tenon.restore_checkpoint(session, tmp_path / "saved")
    session.run(step)
    assert session.run(w) == 4 - (0.5 * 4 + 1)


def test_a_table_that_no_saver_covers_is_saved_too(tmp_path):
    graph = tenon.Graph()
    table = tenon.raw_op(
        "MutableHashTableV2", graph=graph, key_dtype="int64", value_dtype="float32"
    )
    key = graph.input("key", "int64", ())
    found = tenon.raw_op("LookupTableFindV2", table, key, np.float32(-1))
    session, fresh = tenon.Session(graph), tenon.Session(graph)
    session.run(tenon.raw_op("LookupTableInsertV2", table, key, np.float32(5)), {key: 7})

    tenon.save_checkpoint(session, tmp_path / "saved")
    tenon.restore_checkpoint(fresh, tmp_path / "saved")
    assert fresh.run(found, {key: 7}) == 5
    tenon.save_model(session, tmp_path / "model", inputs={"key": key}, outputs={"found": found})
    assert pickle.loads(pickle.dumps(tenon.load(tmp_path / "model")))(key=7)["found"] == 5
    tenon.save_meta_graph(session, tmp_path / "net.meta")
    assert tenon.load(tmp_path / "net.meta").session.run(found.name, {"key": 7}) == 5
    with tf.Graph().as_default(), tf.compat.v1.Session() as theirs:
        tf.compat.v1.saved_model.load(theirs, ["serve"], str(tmp_path / "model"))
        assert theirs.run(found.name, {"key:0": 7}) == 5
