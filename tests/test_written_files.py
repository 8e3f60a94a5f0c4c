"""Each file that a release wrote still opens, and holds the values that it was given."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tenon
from oracle import command
from oracle.command import results

WRITTEN = Path(__file__).parent / "data/written"
X, Y = [[1, 1]], [[4.5, 6.5]]


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(WRITTEN)


@pytest.mark.parametrize(
    "words",
    [
        "graph.pb --checkpoint model",
        "graph.pbtxt --checkpoint model",
        "model.pbtxt --checkpoint model",
        "model.meta",
        "frozen.pb",
        "saved_model",
    ],
)
def test_models(words):
    assert results(*words.split(), "-i", f"x={X}", "-o", "y")["y"].tolist() == Y


def test_assets():
    outputs = results("saved_model", "--signature", "lookup", "-i", 'words=["two","six"]')
    assert outputs["ids"].tolist() == [2, -1]


def test_a_merge():
    outputs = results("merged", "-i", 'graph_0_words=["two","six"]', "-i", f"graph_1_x={X}")
    assert outputs["graph_0_ids"].tolist() == [2, -1]
    assert outputs["graph_1_y"].tolist() == Y


@pytest.mark.parametrize(("x", "y", "slope"), [(2, 24, 36), (-2, -12, 18)])
def test_traced_functions(x, y, slope):
    """y is x**n times 3 if x is positive, or else times 1.5, where 3 is a variable."""
    outputs = tenon.load("functions")(x=x, n=3)
    assert (outputs["y"], outputs["slope"]) == (y, slope)


def test_a_function():
    multiply_add = tenon.ConcreteFunction.parse(Path("function.pb").read_bytes())
    assert float(multiply_add(np.float32(3), np.float32(4))) == 3 * 4 + 1


OPTIMIZERS = {
    "sgd": tenon.optimizers.SGD(0.1),
    "momentum": tenon.optimizers.SGD(0.1, momentum=0.5),
    "adagrad": tenon.optimizers.Adagrad(0.1),
    "rmsprop": tenon.optimizers.RMSprop(0.1, momentum=0.5),
    "adam": tenon.optimizers.Adam(0.1),
}


def start_training(optimizer):
    graph = tenon.Graph()
    w = graph.variable("w", [1.0, -2.0])
    return tenon.Session(graph), w, optimizer.minimize((w * w).sum())


def after_steps(count, session, w, step):
    for _ in range(count):
        session.run(step)
    return session.run(w)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_goes_on_where_it_stopped(name):
    """A restored variable that had lost its optimiser's memory would take another third step."""
    expected = pytest.approx(after_steps(3, *start_training(OPTIMIZERS[name])), rel=1e-5)
    session, w, step = start_training(OPTIMIZERS[name])
    tenon.restore_checkpoint(session, f"training/{name}")
    assert after_steps(1, session, w, step) == expected

    saved = tenon.load(f"training/{name}.meta").session
    saved.run(targets=["NoOp_1"])
    assert saved.run("w/Read") == expected


def test_seeded_draws_go_on_where_they_stopped():
    graph = tenon.Graph()
    y = tenon.nn.dropout(graph.variable("w", [1.0] * 16), 0.5, seed=1)
    unbroken, resumed = tenon.Session(graph), tenon.Session(graph)
    tenon.restore_checkpoint(resumed, "training/dropout")
    assert resumed.run(y).tolist() == [unbroken.run(y).tolist() for _ in range(3)][-1]


def test_eager_training_goes_on_where_it_stopped():
    def train(gradients, checkpoint=None):
        state = {"w": tenon.variable([1.0, 2.0])}
        optimizer = tenon.optimizers.AdamW(tenon.optimizers.linear_schedule(0.5, 0.1, 4))
        if checkpoint:
            tenon.restore_checkpoint(state, checkpoint, optimizer=optimizer)
        for gradient in gradients:
            optimizer.apply_gradients({"w": tenon.array(gradient)}, state)
        return state["w"].numpy()

    gradients = [[1.0, -2.0], [3.0, 1.0], [-1.0, 4.0]]
    np.testing.assert_allclose(train(gradients[2:], "training/eager"), train(gradients), rtol=1e-6)


def unpickled(name):
    return pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())


def test_a_computation():
    for computation in tenon.federated.Computation.load("computation.pb"), unpickled("computation"):
        assert computation({"x": [3], "bias": 1}) == 7


def test_pickles():
    assert unpickled("model")(x=X)["y"].tolist() == Y
    assert unpickled("signature")(words=["two", "six"])["ids"].tolist() == [2, -1]
    value = unpickled("value")
    assert (value.dtype, value.numpy().tolist()) == (np.float32, Y)
    invalid, missing = unpickled("errors")
    assert isinstance(invalid, ValueError) and invalid.code == tenon.Code.INVALID_ARGUMENT
    assert isinstance(missing, FileNotFoundError) and "'absent.pb'" in str(missing)


@pytest.mark.parametrize(
    "name", ["y.npy", "y.npz", "y.json", "y.jsonl", "y.csv", "rows.json", "rows.csv"]
)
def test_results_can_be_fed_again(name):
    assert results("frozen.pb", "-i", f"y=results/{name}", "-o", "y")["y"].tolist() == Y


@pytest.mark.parametrize("name", ["y.json", "y.jsonl", "y.csv", "rows.json", "rows.csv"])
def test_results_as_text_are_still_written_so(name, tmp_path):
    (tmp_path / "x.csv").write_text('id,x_0,x_1\n"=a, é",1,1\n', "utf-8")
    words = [tmp_path / "x.csv", "--keep", "id"] if name.startswith("rows") else [f"x={X}"]
    command.tenon("run", "frozen.pb", "-o", "y", "-i", *words, "--save", tmp_path / name)
    assert (tmp_path / name).read_bytes() == Path("results", name).read_bytes()


def test_results_in_other_programs():
    assert np.load("results/y.npy").tolist() == np.load("results/y.npz")["y"].tolist() == Y
    assert json.loads(Path("results/rows.json").read_bytes()) == [{"id": "=a, é", "y": Y[0]}]


@pytest.mark.parametrize(("name", "tolerance"), [("digit.png", 0), ("digit.jpg", 16)])
def test_images(name, tolerance):
    demo = WRITTEN.parents[2] / "examples/demo"
    pixels = results(demo / "digits.pb", "-i", f"results/{name}", "-o", "image")["image"]
    assert np.abs(pixels[0, ..., 0] - Image.open(demo / "digit.png")).max() <= tolerance
