"""The part of MindSpore's `mind_ir.proto` that inference needs, described to protobuf."""

from enum import IntEnum
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# Each field's number and type. Text is read as bytes, since a damaged file's need not be UTF-8.
_MESSAGES = {
    "Model": {
        "graph": (7, "Graph"),
        "functions": (8, "Graph[]"),
        "little_endian": (10, "bool"),
        "primitives": (12, "Primitive[]"),
    },
    "Graph": {
        "node": (1, "Node[]"),
        "name": (2, "bytes"),
        "parameter": (3, "Tensor[]"),
        "input": (5, "Port[]"),
        "output": (6, "Port[]"),
    },
    "Port": {"name": (1, "bytes"), "tensor": (2, "Tensor[]"), "attr_info": (5, "Attribute")},
    "Primitive": {"name": (1, "bytes"), "op_type": (2, "bytes"), "attribute": (3, "Attribute[]")},
    "Node": {
        "input": (1, "bytes[]"),
        "output": (2, "bytes[]"),
        "name": (3, "bytes"),
        "op_type": (4, "bytes"),
        "attribute": (5, "Attribute[]"),
        "domain": (7, "bytes"),
    },
    "Attribute": {
        "name": (1, "bytes"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "d": (4, "double"),
        "s": (5, "bytes"),
        "t": (6, "Tensor"),
        "floats": (8, "float[]"),
        "doubles": (9, "double[]"),
        "ints": (10, "int64[]"),
        "strings": (11, "bytes[]"),
        "tensors": (12, "Tensor[]"),
        "ref_attr_name": (15, "bytes"),
        "type": (16, "int32"),
        "values": (17, "Attribute[]"),
    },
    "Tensor": {
        "dims": (1, "int64[]"),
        "data_type": (2, "int32"),
        "name": (7, "bytes"),
        "raw_data": (9, "bytes"),
        "external_data": (12, "ExternalData"),
        "compression_type": (16, "int32"),
    },
    "ExternalData": {"location": (1, "bytes"), "offset": (2, "int64"), "length": (3, "int64")},
}


class Kind(IntEnum):
    """What an attribute holds. Its filled fields tell the kinds that are not named here."""

    BOOL = 9
    TENSORS = 19
    TUPLE = 20
    LIST = 21
    MEMORY_MONAD = 23
    IO_MONAD = 24


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _model_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="mindir.proto", package="mindir")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            added = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".mindir.{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("mindir.Model"))


Model = _model_class()
