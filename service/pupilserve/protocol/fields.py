"""Converts between the types in `results` and the protobuf messages of the same names and fields.

The converters are built from the message descriptors, so a new field needs no code here.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from pupilserve import results
from pupilserve.calibration import Calibration

Converter = Callable[[Any], Any]
Writer = Callable[[Any, Any], None]


def write_message(value: object, message: Message) -> None:
    get_writer(message.DESCRIPTOR)(value, message)


def read_message(message: Message) -> Any:
    return get_reader(message.DESCRIPTOR)(message)


def get_enum_names(descriptor: Any) -> dict[int, str | None]:
    """By number. SOURCE_DETECTED becomes "detected", and SOURCE_UNSPECIFIED becomes None."""
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    names = {value.number: value.name.removeprefix(prefix).lower() for value in descriptor.values}
    return {**names, 0: None}


@cache
def get_writer(descriptor: Any) -> Writer:
    """A function that copies a value's fields into an existing message."""
    if descriptor.name == "Vector":
        return _write_vector
    fields = [
        (field.name, field.message_type and get_writer(field.message_type), _get_encoder(field))
        for field in _list_fields(descriptor)
    ]

    def write_fields(value: object, message: Message) -> None:
        for name, write_submessage, encode in fields:
            if (field_value := getattr(value, name)) is None or field_value is False:
                continue
            if write_submessage:
                write_submessage(field_value, getattr(message, name))
            else:
                setattr(message, name, encode(field_value) if encode else field_value)

    return write_fields


@cache
def get_reader(descriptor: Any) -> Converter:
    """A function that converts a message to its type in `results`."""
    if descriptor.name == "Vector":
        return attrgetter("x", "y", "z")
    result_type = _get_result_type(descriptor)
    fields = [
        (field.name, field.has_presence, _get_decoder(field)) for field in _list_fields(descriptor)
    ]

    def read_fields(message: Message) -> object:
        values: list[object] = []
        for name, has_presence, decode in fields:
            if has_presence and not message.HasField(name):
                values.append(None)
            else:
                values.append(decode(getattr(message, name)) if decode else getattr(message, name))
        return result_type(*values)

    return read_fields


def _get_result_type(descriptor: Any) -> Any:
    return getattr(results, descriptor.name.removeprefix("Track"))


def _list_fields(descriptor: Any) -> list[Any]:
    """The field descriptors, in the order of the result type's constructor."""
    return [descriptor.fields_by_name[name] for name in _get_result_type(descriptor).__match_args__]


def _write_vector(vector: results.Vector, message: Any) -> None:
    message.x, message.y, message.z = vector


def _get_encoder(field: Any) -> Converter | None:
    if field.enum_type:
        return {name: number for number, name in get_enum_names(field.enum_type).items()}.get
    return Calibration.model_dump_json if field.name == "calibration" else None


def _get_decoder(field: Any) -> Converter | None:
    if field.message_type:
        return get_reader(field.message_type)
    if field.enum_type:
        return get_enum_names(field.enum_type).get
    return Calibration.model_validate_json if field.name == "calibration" else None
