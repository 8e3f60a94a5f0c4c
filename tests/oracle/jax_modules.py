"""Exports JAX functions as graphs of one XlaCallModule node, and compares Tenon with JAX."""

import jax
import numpy as np
import tensorflow as tf

from oracle.coverage import compared_ops
from oracle.driver import Session

# A float may be off by this times the largest magnitude in its array.
TOLERANCES = {"float64": 1e-11, "complex128": 1e-11, "float16": 4e-3, "bfloat16": 3e-2}
DEFAULT_TOLERANCE = 2e-5
WIDE = {"float64", "complex128", "int64", "uint64"}


def module_graph(module, inputs, outputs, version=10, platforms=("CPU",)):
    """A GraphDef with the inputs x0, x1... and the node "call". The tensors give their types."""

    def sizes(tensor):
        return [size if isinstance(size, int) else None for size in tensor.shape]

    with tf.Graph().as_default() as graph:
        for i, x in enumerate(inputs):
            tf.compat.v1.placeholder(x.dtype, sizes(x), f"x{i}")
    # TensorFlow would read the module to infer shapes, and may be too old for it.
    graph_def = graph.as_graph_def()
    names = [node.name for node in graph_def.node]
    attr = graph_def.node.add(name="call", op="XlaCallModule", input=names).attr
    attr["module"].s, attr["version"].i = module, version
    attr["platforms"].list.s.extend(name.upper().encode() for name in platforms)
    for key, tensors in ("Tin", inputs), ("Tout", outputs):
        attr[key].list.type.extend(tf.as_dtype(x.dtype).as_datatype_enum for x in tensors)
    attr["Sout"].list.shape.extend(tf.TensorShape(sizes(y)).as_proto() for y in outputs)
    return graph_def


def export(function, *arguments, shapes=None, **options):
    """`shapes` leaves sizes open, with a text such as "b, _" or None for each argument."""
    specs = jax.export.symbolic_args_specs(arguments, shapes) if shapes else arguments
    return jax.export.export(jax.jit(function, keep_unused=True), **options)(*specs)


def graph_of(exported, **changes):
    parts = {"module": exported.mlir_module_serialized, "platforms": exported.platforms}
    return module_graph(inputs=exported.in_avals, outputs=exported.out_avals, **parts | changes)


def endpoints(graph_def, arguments):
    """The fetches and the feeds of a graph from `module_graph`."""
    count = len(graph_def.node[-1].attr["Tout"].list.type)
    return [f"call:{i}" for i in range(count)], {f"x{i}:0": x for i, x in enumerate(arguments)}


def assert_same(results, expected, tolerance=DEFAULT_TOLERANCE):
    for result, wanted in zip(results, map(np.asarray, jax.tree.leaves(expected)), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(result, wanted)
            continue
        wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
        allowed = TOLERANCES.get(wanted.dtype.name, tolerance)
        result, wanted = result.astype(wide), wanted.astype(wide)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=allowed * scale)


def compare(function, *batches, shapes=None):
    """Exports once, and checks each list of arguments. Gives the session."""
    with jax.enable_x64(any(x.dtype.name in WIDE for x in batches[0])):
        graph_def = graph_of(export(function, *batches[0], shapes=shapes))
        session = Session(graph_def)
        for arguments in batches:
            assert_same(
                session.run(*endpoints(graph_def, arguments)), jax.jit(function)(*arguments)
            )
    compared_ops.add("XlaCallModule")
    return session
