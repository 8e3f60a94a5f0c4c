import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from oracle.arrays import sample
from oracle.driver import Session, TenonError
from oracle.scripts import Fails, compare_script, script, unshaped

raw = tf.raw_ops

PARAMETERS = {
    "alpha": 0.1,
    "lr": 0.1,
    "momentum": 0.875,
    "rho": 0.75,
    "epsilon": 0.01,
    "beta1": 0.875,
    "beta2": 0.9375,
    "beta1_power": 0.5,
    "beta2_power": 0.75,
}
BOTH_KINDS = [
    ("ApplyGradientDescent", {}),
    ("ApplyMomentum", {}),
    ("ApplyMomentum", {"use_nesterov": True}),
    ("ApplyAdagrad", {}),
    ("ApplyAdagrad", {"update_slots": False}),
    ("ApplyRMSProp", {}),
    ("ApplyAdadelta", {}),
    ("ApplyAdam", {}),
    ("ApplyAdam", {"use_nesterov": True}),
]
OPTIMIZERS = [
    *BOTH_KINDS,
    *[(f"Resource{name}", attrs) for name, attrs in BOTH_KINDS],
    ("ResourceApplyKerasMomentum", {}),
    ("ResourceApplyKerasMomentum", {"use_nesterov": True}),
    ("ResourceApplyAdagradV2", {}),
]


def three_steps(name, attrs, shape, dtype):
    inputs, variables = {}, []
    for seed, arg in enumerate(op_def_registry.get(name).input_arg):
        value = sample(*shape, dtype=dtype, low=0.5, high=2, seed=seed)
        if arg.name in PARAMETERS:
            inputs[arg.name] = dtype(PARAMETERS[arg.name])
        elif arg.name in ("grad", "delta"):
            inputs[arg.name] = sample(*shape, dtype=dtype)
        else:
            variable = tf.compat.v1.Variable(value, use_resource=not arg.is_ref)
            inputs[arg.name] = variable._ref() if arg.is_ref else variable.handle
            variables.append(variable)
    step = getattr(raw, name)(**inputs, **attrs)
    values = [tf.identity(variable) for variable in variables]
    return [tf.compat.v1.global_variables_initializer(), step, values, step, step, values]


@pytest.mark.parametrize(("name", "attrs"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.complex64])
def test_steps(name, attrs, dtype):
    compare_script(lambda: three_steps(name, attrs, (3, 7), dtype))


@pytest.mark.parametrize("shape", [(), (0, 3), (20_011,)])
def test_sizes(shape):
    compare_script(lambda: three_steps("ResourceApplyAdam", {}, shape, np.float32), threads=2)


def momentum(var, accum, lr=0.1, grad=(1.0, 2.0)):
    return raw.ResourceApplyMomentum(
        var=var.handle, accum=accum.handle, lr=unshaped(lr), grad=unshaped(grad), momentum=0.5
    )


@script
def test_refusals():
    var, accum, loose = (tf.Variable([1.0, 2.0], shape=tf.TensorShape(None)) for _ in range(3))
    return [
        var.initializer,
        Fails(momentum(var, accum), "has no value"),
        [accum.initializer, loose.assign([1.0], read_value=False)],
        Fails(momentum(var, accum, lr=[0.1, 0.2]), "rank 0"),
        Fails(momentum(var, accum, grad=[1.0]), r"the gradient has \[1\]"),
        Fails(momentum(var, loose), r"has the shape \[1\]"),
        [tf.identity(var), tf.identity(accum)],
    ]


def test_a_variable_given_twice_does_not_deadlock():
    with tf.Graph().as_default() as graph:
        var = tf.Variable([1.0, 2.0])
        step = momentum(var, var)
    session = Session(graph)
    session.run(targets=[var.initializer])
    with pytest.raises(TenonError, match="given twice"):
        session.run(targets=[step])
