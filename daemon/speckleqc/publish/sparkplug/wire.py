"""The parts of Sparkplug B's protobuf schema that a station uses. Built here, so no protoc is needed."""

from enum import IntEnum
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessages


class DataType(IntEnum):
    INT32 = 3
    INT64 = 4
    FLOAT = 9
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12
    DATETIME = 13
    DATASET = 16


VALUE_FIELD = {
    DataType.INT64: "long_value",
    DataType.DOUBLE: "double_value",
    DataType.BOOLEAN: "boolean_value",
    DataType.STRING: "string_value",
    DataType.DATETIME: "long_value",
    DataType.DATASET: "dataset_value",
}

# Each message's fields by number. A type that ends in [] is repeated.
_SCHEMA = {
    "Payload": {1: "uint64 timestamp", 2: "Metric[] metrics", 3: "uint64 seq"},
    "Envelope": {
        1: "uint64 timestamp",
        2: "bytes[] metrics",
        3: "uint64 seq",
    },  # a Payload of encoded metrics
    "Metric": {
        1: "string name",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        5: "bool is_historical",
        7: "bool is_null",
        9: "PropertySet properties",
        11: "uint64 long_value",
        13: "double double_value",
        14: "bool boolean_value",
        15: "string string_value",
        17: "bytes dataset_value",  # an encoded DataSet, which is the same on the wire
    },
    "PropertySet": {1: "string[] keys", 2: "PropertyValue[] values"},
    "PropertyValue": {1: "uint32 type", 3: "uint32 int_value", 8: "string string_value"},
    "DataSet": {1: "uint64 num_of_columns", 2: "string[] columns", 3: "uint32[] types"},
}


def _message_classes() -> dict[str, Any]:
    file = FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.split()
            label = "LABEL_REPEATED" if kind.endswith("[]") else "LABEL_OPTIONAL"
            field = message.field.add(name=name, number=number, label=label)
            if (kind := kind.removesuffix("[]")) in _SCHEMA:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, kind
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    return GetMessages([file], DescriptorPool())


_CLASSES = _message_classes()
Payload, Envelope, Metric, DataSet = (_CLASSES[name] for name in ("Payload", "Envelope", "Metric", "DataSet"))
