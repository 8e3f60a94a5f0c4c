"""XlaCallModule itself: versions, platforms, refusals, and the ops that JAX does not write."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

from oracle.driver import Session, TenonError
from oracle.jax_modules import assert_same, endpoints, export, graph_of, module_graph

X = np.arange(6, dtype="float32").reshape(2, 3) - 2
MATRIX = "tensor<2x3xf32>"
VECTOR = "tensor<3xf32>"


def run(graph_def, *arguments):
    return Session(graph_def).run(*endpoints(graph_def, arguments))


def from_text(body, results=(X,), version="1.15.0"):
    """The graph of a function of one matrix, %x. In the text, $M and $V are the two types."""
    types = ", ".join(MATRIX if y.ndim == 2 else VECTOR for y in results)
    body = body.replace("$M", MATRIX).replace("$V", VECTOR)
    text = f"func.func @main(%x: {MATRIX}) -> ({types}) {{ {body} : {types} }}"
    return module_graph(stablehlo.serialize_portable_artifact_str(text, version), [X], results)


def busy(x):
    x = jax.lax.fori_loop(0, 3, lambda i, y: y.at[:, i].add(y.max(1)), x)
    return jnp.sort(x[:, np.array([2, 0])] @ X, 1) * np.array([True, False, True])


# Between them these have every version of MLIR's container.
@pytest.mark.parametrize(
    "version", ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.9.0"]
)
def test_every_encoding(version):
    exported = export(busy, X, shapes=["b, 3"])
    module = stablehlo.serialize_portable_artifact_str(exported.mlir_module(), version)
    assert_same(run(graph_of(exported, module=module), X), busy(jnp.array(X)))


def test_the_branch_for_the_cpu_is_taken():
    def function(x):
        foreign = jax.ffi.ffi_call("on_gpu", jax.ShapeDtypeStruct(x.shape, x.dtype))
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=foreign)

    checks = [jax.export.DisabledSafetyCheck.custom_call("on_gpu")]
    exported = export(function, X, platforms=["cuda", "cpu", "tpu"], disabled_checks=checks)
    assert_same(run(graph_of(exported), X), np.sin(X))


def test_sharding_is_ignored():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ["rows"])
    sharding = jax.NamedSharding(mesh, jax.P("rows"))
    exported = export(lambda x: jax.lax.with_sharding_constraint(x * 2, sharding) + 1, X)
    assert_same(run(graph_of(exported), X), X * 2 + 1)


def test_shapes_are_asserted():
    graph_def = graph_of(export(lambda x, y: x + y, X, X, shapes=["b, 3"] * 2))
    with pytest.raises(TenonError, match=r"inconsistency between dimension size args\[1\]"):
        run(graph_def, X, X[:1])
    with pytest.raises(TenonError, match="Expected value >= 1 for dimension variable b"):
        run(graph_def, X[:0], X[:0])


def test_every_obstacle_is_listed():
    graph_def = from_text("""
        %a = stablehlo.custom_call @my_kernel(%x) : ($M) -> $M
        %b = "stablehlo.collective_permute"(%a)
            {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : ($M) -> $M
        %c = stablehlo.convert %b : ($M) -> tensor<2x3xf8E5M2>
        %d = stablehlo.convert %c : (tensor<2x3xf8E5M2>) -> $M
        return %d""")
    attr = graph_def.node[-1].attr
    attr["platforms"].list.s[:], attr["version"].i = [b"TPU"], 99
    with pytest.raises(TenonError) as refusal:
        run(graph_def, X)
    for cause in "'TPU' alone", "version 99", "'my_kernel'", "collective_permute", "float8":
        assert cause in str(refusal.value)


def test_a_newer_stablehlo_is_refused():
    graph_def = from_text("return %x")
    module = graph_def.node[-1].attr["module"]
    module.s = module.s.replace(b"StableHLO_v1.15", b"StableHLO_v1.99")
    with pytest.raises(TenonError, match=r"StableHLO 1\.99, but Tenon reads up to"):
        run(graph_def, X)


def test_damage_is_an_error_and_never_a_crash():
    exported = export(busy, X, shapes=["b, 3"])
    module, random = exported.mlir_module_serialized, np.random.default_rng(0)
    graph_def = graph_of(exported)
    for length in range(0, len(module), 97):
        graph_def.node[-1].attr["module"].s = module[:length]
        with pytest.raises(TenonError):
            run(graph_def, X)
    # Only inferring shapes, since a damaged loop may never end.
    for _ in range(300):
        damaged = bytearray(module)
        damaged[random.integers(len(module))] = random.integers(256)
        graph_def.node[-1].attr["module"].s = bytes(damaged)
        assert len(Session(graph_def).infer(["call:0"], {})) == 1


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(TenonError, match="nest"):
        run(from_text("%y = func.call @main(%x) : ($M) -> $M\n return %y"), X)


def test_batch_norms():
    def normalize(x, scale, offset):
        return (x - x.mean(0)) / jnp.sqrt(x.var(0) + 0.5) * scale + offset

    scale, settings = X[1], "{epsilon = 0.5 : f32, feature_index = 1 : i64}"
    y, pull_back = jax.vjp(normalize, X, scale, scale)
    expected = [y, X.mean(0), X.var(0), y, *pull_back(y)]
    body = f"""
        %s = stablehlo.constant dense<[1.0, 2.0, 3.0]> : $V
        %y:3 = "stablehlo.batch_norm_training"(%x, %s, %s) {settings} : ($M, $V, $V) -> ($M, $V, $V)
        %z = "stablehlo.batch_norm_inference"(%x, %s, %s, %y#1, %y#2) {settings}
            : ($M, $V, $V, $V, $V) -> $M
        %g:3 = "stablehlo.batch_norm_grad"(%x, %s, %y#1, %y#2, %z) {settings}
            : ($M, $V, $V, $V, $M) -> ($M, $V, $V)
        return %y#0, %y#1, %y#2, %z, %g#0, %g#1, %g#2"""
    assert_same(run(from_text(body, expected), X), expected)


def test_tuples_maps_and_ifs():
    body = """
        %t = stablehlo.tuple %x, %x : tuple<$M, $M>
        %a = stablehlo.get_tuple_element %t[1] : (tuple<$M, $M>) -> $M
        %m = "stablehlo.map"(%a, %x) ({
          ^bb0(%p: tensor<f32>, %q: tensor<f32>):
            %r = stablehlo.multiply %p, %q : tensor<f32>
            stablehlo.return %r : tensor<f32>
        }) {dimensions = array<i64: 0, 1>} : ($M, $M) -> $M
        %first = stablehlo.slice %x [0:1, 0:1] : ($M) -> tensor<1x1xf32>
        %number = stablehlo.reshape %first : (tensor<1x1xf32>) -> tensor<f32>
        %test = stablehlo.convert %number : (tensor<f32>) -> tensor<i1>
        %y = "stablehlo.if"(%test) ({ stablehlo.return %m : $M }, { stablehlo.return %x : $M })
            : (tensor<i1>) -> $M
        return %y"""
    assert_same(run(from_text(body), X), X * X)
    assert_same(run(from_text(body), X + 2), X + 2)
