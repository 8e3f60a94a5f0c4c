"""TensorFlow Federated's messages, for protobuf's own encoder, and a way to run them in each."""

from collections import namedtuple

import tensorflow as tf
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

from oracle.cases import tensorflow_session
from oracle.driver import _decode, _encode, request

# A field is "NAME NUMBER TYPE". In front, "*" marks a repeated one and "|" a member of the oneof.
MESSAGES = {
    "Computation": "type 1 Type, |tensorflow 2 TensorFlow, |lambda 4 Opaque, |xla 12 Opaque",
    "TensorFlow": "graph_def 1 .google.protobuf.Any, parameter 2 Binding, result 3 Binding, "
    "initialize_op 4 string, cache_key 5 Opaque, session_token_tensor_name 6 string",
    "Binding": "|struct 1 StructBinding, |tensor 2 TensorBinding, |sequence 3 SequenceBinding",
    "StructBinding": "*element 1 Binding",
    "TensorBinding": "tensor_name 1 string",
    "SequenceBinding": "|variant_tensor_name 2 string, |graph_def_tensor_name 3 string",
    "Type": "|function 1 FunctionType, |struct 2 StructType, |sequence 3 SequenceType, "
    "|tensor 4 TensorType, |federated 7 Opaque",
    "FunctionType": "parameter 1 Type, result 2 Type",
    "StructType": "*element 1 Element",
    "Element": "name 1 string, value 2 Type",
    "SequenceType": "element 1 Type",
    "TensorType": "dtype 1 int32, *dims 2 int64, unknown_rank 3 bool",
    "Opaque": "id 1 uint64",
}


def _message_class():
    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="computation.proto", syntax="proto3", dependency=[any_pb2.DESCRIPTOR.name]
    )
    for message_name, text in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        if "|" in text:
            message.oneof_decl.add(name="kind")
        for name, number, kind in map(str.split, text.split(",")):
            field = message.field.add(name=name.lstrip("*|"), number=int(number))
            field.label = fields.LABEL_REPEATED if name[0] == "*" else fields.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(fields, f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = fields.TYPE_MESSAGE, kind
            if name[0] == "|":
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Computation"))


Computation = _message_class()


def _type_of(spec):
    if isinstance(spec, tf.data.DatasetSpec):
        return {"sequence": {"element": _type_of(spec.element_spec)}}
    if isinstance(spec, tf.TensorSpec):
        known = spec.shape.rank is not None
        dims = [-1 if size is None else size for size in spec.shape] if known else []
        dtype = spec.dtype.as_datatype_enum
        return {"tensor": {"dtype": dtype, "dims": dims, "unknown_rank": not known}}
    items = spec.items() if isinstance(spec, dict) else [("", item) for item in spec]
    elements = [{"name": name, "value": _type_of(item)} for name, item in items]
    return {"struct": {"element": elements}}


def _binding_of(value):
    if isinstance(value, tf.data.Dataset):
        return {"sequence": {"variant_tensor_name": tf.data.experimental.to_variant(value).name}}
    if isinstance(value, tf.Tensor):
        return {"tensor": {"tensor_name": value.name}}
    items = value.values() if isinstance(value, dict) else value
    return {"struct": {"element": [_binding_of(item) for item in items]}}


def _placeholder(spec):
    if isinstance(spec, tf.TensorSpec):
        return tf.compat.v1.placeholder(spec.dtype, spec.shape)
    handle = tf.compat.v1.placeholder(tf.variant, [])
    return tf.data.experimental.from_variant(handle, spec.element_spec)


def block(function, *parameter):
    """The message for a function of nothing, or of one nest of tensor and dataset specs."""
    with tf.Graph().as_default() as graph:
        argument = tf.nest.map_structure(_placeholder, parameter)
        result = function(*argument)
        has_variables = bool(tf.compat.v1.global_variables())
        init_op = tf.compat.v1.global_variables_initializer().name if has_variables else ""
    types = {"result": _type_of(tf.nest.map_structure(tf.type_spec_from_value, result))}
    bindings = {"result": _binding_of(result)}
    if parameter:
        types["parameter"], bindings["parameter"] = _type_of(*parameter), _binding_of(*argument)
    message = Computation(
        type={"function": types}, tensorflow={"initialize_op": init_op, **bindings}
    )
    message.tensorflow.graph_def.Pack(graph.as_graph_def())
    return message


def _bound_names(binding):
    if binding.HasField("tensor"):
        return [binding.tensor.tensor_name]
    return [name for part in binding.struct.element for name in _bound_names(part)]


def run_in_tensorflow(message, argument=None):
    """The flat results of a computation whose parameter and result hold no sequence."""
    body = message.tensorflow
    graph_def = tf.compat.v1.GraphDef()
    assert body.graph_def.Unpack(graph_def)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    values = [] if argument is None else tf.nest.flatten(argument)
    feeds = dict(zip(_bound_names(body.parameter), values, strict=True))
    with tensorflow_session(graph) as session:
        if body.initialize_op:
            session.run(body.initialize_op, feeds)
        # TensorFlow Federated runs it from C++, which refuses this. `Session.run` would not.
        assert not set(_bound_names(body.result)) & set(feeds), "a tensor is both fed and fetched"
        return session.run(_bound_names(body.result), feeds)


def _decode_datum(datum):
    return [*map(_decode_datum, datum)] if isinstance(datum, list) else _decode(datum).tolist()


Outcome = namedtuple("Outcome", "type wire results")


def in_tenon(action, messages, *arguments):
    """Does "read", "rebuild", "concatenate" or "chain", and calls the outcome on each argument.

    A message may be its bytes. An argument is None or nested lists, and results are nested lists.
    """
    wires = [m if isinstance(m, bytes) else m.SerializeToString() for m in messages]
    reply = request(
        "compute",
        action=action,
        computations=[wire.hex() for wire in wires],
        arguments=[a if a is None else tf.nest.map_structure(_encode, a) for a in arguments],
    )
    return Outcome(reply["type"], _decode(reply["bytes"]).item(), _decode_datum(reply["results"]))
