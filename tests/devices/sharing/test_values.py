import struct
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from nreal_observer.devices.sharing import sharing_pb2
from nreal_observer.devices.sharing.values import decode_fields, field_type


def test_the_five_built_in_types():
    data = struct.pack("<7fi2f3f4f", *range(1, 8), -8, *range(9, 18))
    decoded = decode_fields(["transform", "int", "vector2", "vector3", "quaternion"], data)
    assert decoded.values == [(1, 2, 3, 4, 5, 6, 7), -8, (9, 10), (11, 12, 13), (14, 15, 16, 17)]
    assert (decoded.transform, decoded.complete) == ((1, 2, 3, 4, 5, 6, 7), True)


def test_custom_fields_may_come_before_the_transform():
    text = "é" * 100  # 200 bytes, so its length takes two
    data = b"\x01\xc8\x01" + text.encode() + b"\x00" + b"???" + struct.pack("<?hQd7f", True, -2, 2**63, 0.1, *range(7))
    decoded = decode_fields(["string", "string", "skip:3", "bool", "short", "ulong", "double", "transform"], data)
    assert decoded.values[:-1] == [text, None, None, True, -2, 2**63, 0.1]
    assert decoded.transform == tuple(range(7))


@pytest.mark.parametrize(
    ("last", "data"),
    [("vector3", bytes(11)), ("skip:4", bytes(3)), ("string", b""), ("string", b"\x01\x05ab"), ("string", b"\xff" * 9)],
)
def test_a_short_body_gives_the_fields_that_are_there(last, data):
    decoded = decode_fields(["byte", last], b"\x07" + data)
    assert (decoded.values, decoded.complete) == ([7], False)


def test_unitys_own_type_names_are_understood():
    assert [field_type(name) for name in ("SynTransform", "Vector3", "skip: 4")] == ["transform", "vector3", "skip:4"]


def test_the_generated_module_matches_the_proto_file(tmp_path):
    folder = Path(sharing_pb2.__file__).parent
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"-o{tmp_path / 'set'}", "sharing.proto"]
    subprocess.run(command, check=True)
    written = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    for message in written.message_type:
        for field in message.field:
            field.ClearField("json_name")
    assert written.message_type == FileDescriptorProto.FromString(sharing_pb2.DESCRIPTOR.serialized_pb).message_type
