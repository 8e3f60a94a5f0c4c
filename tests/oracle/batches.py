"""Many calls of one op in a single case, which is much quicker than a case for each."""

from oracle.cases import Case, apply_op


def raw_op(name, *inputs, **attrs):
    return apply_op(name, inputs, attrs)


def each(op, calls, **attrs):
    """A case that calls `op` on each item of `calls`: a tuple of inputs, or the only input."""

    def apply(*input_lists):
        return [raw_op(op, *inputs, **attrs) for inputs in input_lists]

    apply.__name__ = "-".join([op, *(f"{key}={value}" for key, value in attrs.items())])
    return Case(apply, *[call if isinstance(call, tuple) else (call,) for call in calls])
