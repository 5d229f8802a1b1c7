"""The protobuf messages, and their compatibility with released clients."""

from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto

from pupilserve.protocol import wire
from pupilserve.results import Closure, Gaze, Pupil, Result
from pupilserve.v1 import pupilserve_pb2 as pb

RELEASED_FIELDS = Path(__file__).with_name("released_fields.txt")


def list_declarations(file_descriptor):
    """One line for each field and enum value, with everything that a client depends on."""
    for message in file_descriptor.message_types_by_name.values():
        for field in message.fields:
            named_type = field.message_type or field.enum_type
            scalar_name = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
            label = "repeated " if field.is_repeated else "optional " if field.has_presence else ""
            type_name = named_type.name if named_type else scalar_name
            yield f"{message.name}: {label}{type_name} {field.name} = {field.number}"
    for enum in file_descriptor.enum_types_by_name.values():
        for value in enum.values:
            yield f"{enum.name}: {value.name} = {value.number}"


def test_released_fields_keep_their_name_number_and_type():
    released = set(RELEASED_FIELDS.read_text().splitlines())
    assert released
    assert released - set(list_declarations(pb.DESCRIPTOR)) == set()


def test_session_id_is_reserved():
    config = DescriptorProto()
    pb.TrackConfig.DESCRIPTOR.CopyToProto(config)
    assert "session_id" in config.reserved_name
    assert any(reserved.start <= 7 < reserved.end for reserved in config.reserved_range)


def test_result_round_trip_preserves_every_field():
    result = Result(
        3,
        0.05,
        "detected",
        Pupil(184.5, 109.5, 18.0, 18.3, 17.7, 68.0, 0.99),
        state="open",
        openness=0.7,
        closure=Closure("blink", 0.0, 0.04),
        size_valid=True,
        closed_for_s=0.0,
        optical_axis=(0.0, 0.0, 0.0),
        gaze=Gaze(1.0, 2.0),
        new_person=True,
    )
    message = pb.TrackResult()
    wire.write_result(result, None, message)
    assert wire.read_result(pb.TrackResult.FromString(message.SerializeToString())) == result
    wire_fields = set(pb.TrackResult.DESCRIPTOR.fields_by_name) - {"checkpoint"}
    assert wire_fields == set(result.__match_args__)
