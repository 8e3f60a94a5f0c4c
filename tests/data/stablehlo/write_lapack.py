"""Writes older_lapack.npz: a module, its input and its results. Run it with JAX 0.4.30."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax


def factorize(a):
    """Leaves out the signs and the orders that LAPACK is free to choose."""
    square = a[:, :3]
    definite = a.mT.conj() @ a
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    values, vectors = jnp.linalg.eig(square)
    return [
        *jnp.linalg.qr(a),
        *lax.linalg.lu(a),
        jnp.linalg.cholesky(definite),
        lax.linalg.triangular_solve(definite, a, lower=True, transpose_a=True, conjugate_a=True),
        lax.linalg.triangular_solve(square, square, left_side=True, unit_diagonal=True),
        *map(abs, lax.linalg.eigh(square, lower=False, symmetrize_input=False)),
        u * s[:, None] @ vt,
        abs(jnp.linalg.svd(a)[0]),
        jnp.sort(abs(values)),
        vectors * values[:, None] - square @ vectors + 1,
    ]


def both(x):
    return factorize(x) + factorize(lax.complex(x, x[:, ::-1] ** 2))


assert jax.__version__ == "0.4.30"
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
jax.config.update("jax_traceback_in_locations_limit", 0)
inputs = np.random.default_rng(0).standard_normal((2, 4, 3), "float32")
spec = jax.ShapeDtypeStruct(export.symbolic_shape("b, 4, 3"), "float32")
module = np.frombuffer(export.export(jax.jit(both))(spec).mlir_module_serialized, "uint8")
np.savez_compressed(Path(__file__).with_name("older_lapack.npz"), module, inputs, *both(inputs))
