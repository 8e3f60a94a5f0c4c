"""Which ops the comparisons with TensorFlow have covered, for `--require-every-op`."""

# The ops that ran in a comparison, and "gradient of" those that one differentiated.
compared_ops = set()

CALLS = {"BatchFunction", "PartitionedCall", "StatefulPartitionedCall"}
MERGES = {"Merge", "RefMerge"}

# An op counts if it was a step of a run. These never are: a plan feeds them, turns them into other
# ops, or computes them once as it does weights, and that goes for datasets too. They count if a
# result could not have come about without them.
NEVER_STEPS = {
    *CALLS,
    *("Case", "If", "While", "StatelessCase", "StatelessIf", "StatelessWhile"),
    *("Placeholder", "PlaceholderV2", "PlaceholderWithDefault"),
    *("IdentityN", "PreventGradient", "RefIdentity", "Snapshot", "StopGradient"),
    *("Const", "OptionalNone", "StatelessRandomGetAlg"),
    *("Conv", "FusedPadConv2D", "FusedResizeAndPadConv2D", "SparseMatMul", "TRTEngineOp"),
    *("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"),
}
# These run as the op without "Ref".
REF_FLOW = {"RefEnter", "RefExit", "RefMerge", "RefNextIteration", "RefSwitch"}


def _node_name(tensor):
    return tensor.lstrip("^").split(":")[0]


def _needed_ops(graph_def, roots, feeds, stop_at):
    """The ops that `roots` depend on, within calls too, up to `feeds` and the ops `stop_at`."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    ops, bodies = set(), [(graph_def.node, roots, set(map(_node_name, feeds)))]
    while bodies:
        node_defs, ends, fed = bodies.pop()
        unvisited, pending = {node.name: node for node in node_defs}, list(ends)
        while pending:
            if (node := unvisited.pop(_node_name(pending.pop()), None)) is None:
                continue
            ops.add(node.op)
            if node.name not in fed and node.op not in stop_at:
                pending += node.input
            # TensorFlow's Python API opens each file of a dataset in a FlatMapDataset's function.
            calls = node.op in CALLS or node.op == "FlatMapDataset"
            if calls and (callee := functions.pop(node.attr["f"].func.name, None)):
                results = [*callee.ret.values(), *callee.control_ret.values()]
                bodies.append((callee.node_def, results, set()))
    return ops


def record_compared(session):
    """Counts what ran in a session whose results were compared with TensorFlow's."""
    ran = session.ops_that_ran
    compared_ops.update(ran)
    for roots, feeds in session.requests:
        # Only an input of a Merge can be in a branch that was not taken.
        live = _needed_ops(session.loaded, roots, feeds, stop_at=MERGES)
        compared_ops.update(op for op in live if op in NEVER_STEPS or "Dataset" in op)
        flow = _needed_ops(session.loaded, roots, feeds, stop_at=()) & REF_FLOW
        compared_ops.update(op for op in flow if op.removeprefix("Ref") in ran)


def record_differentiated(ys, xs):
    """Counts the ops that lie between TensorFlow's tensors `xs` and `ys`."""
    downstream, pending = set(), list(xs)
    while pending:
        readers = set(pending.pop().consumers()) - downstream
        downstream |= readers
        pending += [output for op in readers for output in op.outputs]
    pending = [y.op for y in ys]
    while pending:
        if (op := pending.pop()) in downstream:
            downstream.remove(op)
            compared_ops.add(f"gradient of {op.type}")
            pending += [tensor.op for tensor in op.inputs]
