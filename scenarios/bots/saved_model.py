"""Reads a SavedModel's functions with TensorBoard's copies of TensorFlow's protobufs."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import meta_graph_pb2

from scenarios.spec import ScenarioError

MODEL_FILE = "saved_model.pb"
_REFETCH = "Get the bots again with `substrates-rl fetch bots`."
TreePath = tuple[str | int, ...]


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: int  # TensorFlow's DataType.


class Signature(NamedTuple):
    """A function's tensors by their paths in its arguments and its result, in the graph's order."""

    function: Any
    inputs: dict[TreePath, TensorSpec]
    outputs: dict[TreePath, TensorSpec]


class SavedModel:
    def __init__(self, folder: Path) -> None:
        self.path = path = folder / MODEL_FILE
        try:
            data = path.read_bytes()
        except OSError as error:
            raise ScenarioError(
                f"the model {path} is missing ({error.strerror}). {_REFETCH}"
            ) from error
        try:
            [serialised] = read_fields(data, {"graphs": 2}, bytes)["graphs"]
            graph = meta_graph_pb2.MetaGraphDef.FromString(serialised)
        except (DecodeError, ValueError) as error:
            raise ScenarioError(f"the model {path} is truncated or damaged. {_REFETCH}") from error
        self.sha256 = hashlib.sha256(data).hexdigest()
        self.functions = {f.signature.name: f for f in graph.graph_def.library.function}
        # Checked first, since such an export may differ in its signatures and weights too.
        if any(node.op == "XlaCallModule" for f in self.functions.values() for node in f.node_def):
            raise ScenarioError(
                f"the model {path} was exported with XlaCallModule, which substrates-rl cannot "
                "run. Play its scenarios with Melting Pot's own evaluation, under TensorFlow."
            )
        self._objects = graph.object_graph_def
        self.initial_state, self.step = self._signature("initial_state"), self._signature("step")
        key = self.initial_state.inputs.get((0, 0))
        if key is None or key.shape != (2,) or self.step.inputs.get((0, 0)) != key:
            raise self._other_interface()

    def _signature(self, name: str) -> Signature:
        nodes = self._objects.nodes
        children = {child.local_name: child.node_id for child in nodes[0].children} if nodes else {}
        if name not in children or not (
            traces := nodes[children[name]].function.concrete_functions
        ):
            raise self._other_interface()
        concrete = self._objects.concrete_functions[traces[0]]
        if concrete.bound_inputs:  # The weights are variables; the official bots' are constants.
            raise self._other_interface()
        inputs, outputs = concrete.canonicalized_input_signature, concrete.output_signature
        return Signature(self.functions[traces[0]], dict(_leaves(inputs)), dict(_leaves(outputs)))

    def _other_interface(self) -> ScenarioError:
        return ScenarioError(
            f"the model {self.path} lacks initial_state(key) and step(key, timestep, state) with "
            "constant weights. It looks like a Melting Pot 1.0 model, and those cannot be used. "
            + _REFETCH
        )


def _leaves(value: Any, path: TreePath = ()) -> Iterator[tuple[TreePath, TensorSpec]]:
    """Flattens as `tf.nest` does: dicts by sorted key, and named tuples by position."""
    children: Sequence[tuple[str | int, Any]] = []
    match value.WhichOneof("kind"):
        case "tensor_spec_value":
            spec = value.tensor_spec_value
            yield path, TensorSpec(tuple(side.size for side in spec.shape.dim), spec.dtype)
        case "list_value" | "tuple_value" as kind:
            children = list(enumerate(getattr(value, kind).values))
        case "dict_value":
            children = [
                (key, value.dict_value.fields[key]) for key in sorted(value.dict_value.fields)
            ]
        case "named_tuple_value":
            children = [(pair.key, pair.value) for pair in value.named_tuple_value.values]
    for key, child in children:
        yield from _leaves(child, (*path, key))


def read_fields(data: bytes, numbers: Mapping[str, int], kind: type = int) -> dict[str, list[Any]]:
    """Fields of a message that TensorBoard has no class for. Each is a list, empty if unset."""
    message = _message_class(tuple(numbers.items()), kind).FromString(data)
    return {name: list(getattr(message, name)) for name in numbers}


@functools.cache
def _message_class(numbers: tuple[tuple[str, int], ...], kind: type) -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="fields.proto", syntax="proto3")
    message = file.message_type.add(name="Fields")
    wire_type = field.TYPE_BYTES if kind is bytes else field.TYPE_INT64
    for name, number in numbers:
        message.field.add(name=name, number=number, type=wire_type, label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Fields"))
