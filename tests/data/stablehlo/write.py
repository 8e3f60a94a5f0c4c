"""Writes older_jax.npz: a module with inputs and results. Run it with JAX 0.4.30."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

random = np.random.default_rng(0)
kernel, gates = (random.standard_normal(shape, "float32") / 3 for shape in [(4, 2, 3), (8, 8)])


def tagger(x):
    """A convolution, a pool, a gated recurrence and the two best classes."""

    def step(state, features):
        update, gate = jnp.split(jnp.concatenate([state, features], 1) @ gates, 2, 1)
        return jnp.tanh(update) * jax.nn.sigmoid(gate), None

    x = jax.nn.gelu(lax.conv(x, kernel, (1,), "SAME"), approximate=False)
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 1, 2), (1, 1, 2), "VALID")
    state, _ = lax.scan(step, x.mean(2), x.transpose(2, 0, 1))
    scores, classes = lax.top_k(jax.nn.softmax(state), 2)
    return jnp.cumsum(scores, 1), classes


assert jax.__version__ == "0.4.30"
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
inputs = random.standard_normal((3, 2, 12), "float32")
spec = jax.ShapeDtypeStruct(export.symbolic_shape("b, 2, 12"), "float32")
module = export.export(jax.jit(tagger))(spec).mlir_module_serialized
scores, classes = tagger(inputs)
arrays = {
    "module": np.frombuffer(module, "uint8"),
    "x": inputs,
    "scores": scores,
    "classes": classes,
}
np.savez(Path(__file__).with_name("older_jax.npz"), **arrays)
