"""How merged models are joined, and that they keep their state."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

import tenon
from tenon import federated

v1 = tf.compat.v1


def part(inputs, build):
    graph = tenon.Graph()
    values = {key: graph.input(key, *spec) for key, spec in inputs.items()}
    return tenon.Session(graph), values, build(**values)


def chain(outputs, inputs, **options):
    """The second model gives back its inputs. An output's elements are its place, from 1."""

    def offer(x):
        return {
            key: (x + np.full(shape, place, np.float32)).astype(dtype)
            for place, (key, (dtype, shape)) in enumerate(outputs.items(), 1)
        }

    parts = [part({"x": ("float32", ())}, offer), part(inputs, lambda **values: values)]
    results = tenon.chain_models(parts, **options)(x=0)
    return {key: result.flat[0] for key, result in results.items()}


FLOAT, INT, PAIR = ("float32", ()), ("int32", ()), ("float32", (2,))


def test_keys_that_differ_are_paired_by_dtype_and_shape():
    assert chain({"a": FLOAT, "b": INT, "c": PAIR}, {"p": PAIR, "q": INT}) == {"p": 3, "q": 2}
    # Either output fits the first input, but only one fits the second.
    any_length = "float32", (None,)
    outputs = {"a": PAIR, "b": ("float32", (3,))}
    assert chain(outputs, {"p": any_length, "q": PAIR}) == {"p": 2, "q": 1}
    assert chain({"a": FLOAT, "b": FLOAT}, {"b": FLOAT, "c": FLOAT}) == {"b": 2, "c": 1}


def test_keys_that_leave_a_choice_must_be_connected():
    ends = {"mean": FLOAT, "logvar": FLOAT}, {"mu": FLOAT, "sigma": FLOAT}
    with pytest.raises(tenon.Error, match=r"what feeds 'mu'.*'sigma'.*'logvar'.*'mean'.*connect"):
        chain(*ends)
    assert chain(*ends, connections={"mean": "mu"}) == {"mu": 1, "sigma": 2}
    with pytest.raises(tenon.Error, match=r"'b'.* is int32.* must be float32"):
        chain({"a": FLOAT, "b": INT}, {"p": FLOAT, "q": FLOAT})


def test_an_init_op_that_reads_its_input_waits_for_the_parts_before_it(tmp_path):
    """Each part keeps twice its input, and gives that plus its input, after a loop."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [], "x")
        kept = v1.Variable(2 * x, use_resource=True, name="kept")
        count = tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0.0])[0]
        tf.add(kept, x * count / 3, "y")
    (tmp_path / "part.pb").write_bytes(graph.as_graph_def().SerializeToString())
    loaded = tenon.Graph.load(tmp_path / "part.pb")
    spec = tenon.GraphSpec(loaded, ["x"], ["y"], init_op=kept.initializer.name)

    merged = tenon.chain_graphs([tenon.chain_graphs([spec] * 2), spec, spec])
    tenon.save_graph(merged.graph, tmp_path / "merged.pb")
    ours = tenon.Session(merged.graph)
    with tf.Graph().as_default(), v1.Session() as theirs:
        v1.import_graph_def(v1.GraphDef.FromString((tmp_path / "merged.pb").read_bytes()), name="")
        for x in 1, 2:
            feeds = {merged.inputs[0]: x}
            ours.run([], feeds, targets=[merged.init_op])
            theirs.run(merged.init_op, feeds)
            assert ours.run(merged.outputs, feeds) == theirs.run(merged.outputs, feeds) == [81 * x]
        # Running the graph does not set it up again.
        assert ours.run(merged.outputs, {merged.inputs[0]: 0}) == [160]

    scalar = federated.TensorType("float32", ())
    computation = federated.Computation(spec, federated.FunctionType(scalar, scalar))
    assert federated.chain_computations([computation] * 3)(1) == 27


@pytest.mark.parametrize("op", ["HashTableV2", "MutableHashTableV2"])
def test_a_table_that_was_filled_by_hand_is_saved(op, tmp_path):
    graph = tenon.Graph()
    word = graph.input("word", "string", (None,))
    table = tenon.raw_op(op, graph=graph, key_dtype="string", value_dtype="int64")
    fill = tenon.raw_op("LookupTableImportV2", table, np.array(["a", "b"]), np.array([4, 5]))
    found = tenon.raw_op("LookupTableFindV2", table, word, np.int64(-1))
    session = tenon.Session(graph)
    session.run([], targets=[fill])

    merged = tenon.concatenate_models([(session, {"word": word}, {"id": found})])
    tenon.save_model(merged, tmp_path)
    words = np.array(["b", "z"])
    for model in merged, tenon.load(tmp_path), pickle.loads(pickle.dumps(merged)):
        assert model(graph_0_word=words)["graph_0_id"].tolist() == [5, -1]
    with tf.Graph().as_default(), v1.Session() as theirs:
        signature = v1.saved_model.load(theirs, ["serve"], str(tmp_path)).signature_def
        ends = signature["serving_default"]
        feeds = {ends.inputs["graph_0_word"].name: words}
        assert theirs.run(ends.outputs["graph_0_id"].name, feeds).tolist() == [5, -1]


@pytest.mark.parametrize("merge", [tenon.concatenate_models, tenon.average_models])
def test_the_parts_keep_their_signatures_and_their_own_state(houses, merge, tmp_path):
    tenon.save_model(merge([tenon.load(houses)] * 2), tmp_path / "merged")
    house = {"area": np.float32([[10]]), "town": np.array([b"Bern"], object)}
    change = {"rate": np.float32(3), "town": b"Bern", "extra": np.float32(1)}
    loaded = tf.saved_model.load(tmp_path / "merged")
    for signatures, convert in [
        (tenon.load(tmp_path / "merged").signatures, lambda x: x),
        (loaded.signatures, tf.constant),
    ]:
        house, change = ({k: convert(x) for k, x in side.items()} for side in (house, change))
        signatures["graph_1_adjust"](**change)
        prices = [signatures[f"graph_{k}_serving_default"](**house)["price"] for k in (0, 1)]
        assert np.ravel(prices).tolist() == [20, 31]
        if merge is tenon.average_models:
            averaged = signatures["serving_default"](**house)
            assert list(averaged) == ["price"] and np.ravel(averaged["price"]) == 25.5


def test_a_chain_keeps_each_parts_signature(tmp_path):
    tenon.save_model(lambda x: x * 2, tmp_path / "twice", inputs={"x": tenon.Spec("float32", [])})
    tenon.save_model(tenon.chain_models([tenon.load(tmp_path / "twice")] * 2), tmp_path / "chain")
    loaded = tf.saved_model.load(tmp_path / "chain")
    for signatures in (tenon.load(tmp_path / "chain").signatures, loaded.signatures):
        results = {
            key: float(call(x=tf.constant(1.0))["output_0"]) for key, call in signatures.items()
        }
        assert results == {
            "serving_default": 4,
            "graph_0_serving_default": 2,
            "graph_1_serving_default": 2,
        }


def test_an_ensemble_pairs_its_entries_by_key_and_then_by_type():
    first = part({"a": FLOAT, "b": FLOAT, "n": INT}, lambda a, b, n: {"y": a - b})
    second = part(
        {"b": FLOAT, "a": FLOAT, "m": INT}, lambda a, b, m: {"z": a * m.astype("float32")}
    )
    assert tenon.average_models([first, second])(a=5, b=1, n=2) == {"y": 7}
    unclear = part({"p": FLOAT, "q": FLOAT, "n": INT}, lambda p, q, n: {"y": p - q})
    with pytest.raises(tenon.Error, match=r"the inputs of an ensemble must pair off .* 'p'"):
        tenon.average_models([first, unclear])
    with pytest.raises(tenon.Error, match="graph 1 has no floating-point output"):
        tenon.average_models([first, part({"n": INT}, lambda n: {"y": n + 1})])


def test_two_keys_may_share_a_tensor(tmp_path):
    with tf.Graph().as_default(), v1.Session() as source:
        x = v1.placeholder(tf.float32, [], "x")
        v1.saved_model.simple_save(source, str(tmp_path / "model"), {"a": x, "b": x}, {"y": x * 2})
    ensemble = tenon.average_models([tenon.load(tmp_path / "model")] * 2)
    assert ensemble(a=3) == ensemble.signatures["graph_1_serving_default"](b=3) == {"y": 6}
