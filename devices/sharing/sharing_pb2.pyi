from collections.abc import Iterable as _Iterable
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar

from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper

DESCRIPTOR: _descriptor.FileDescriptor

class Login(_message.Message):
    __slots__ = ("guid",)
    GUID_FIELD_NUMBER: _ClassVar[int]
    guid: str
    def __init__(self, guid: str | None = ...) -> None: ...

class ContextRequest(_message.Message):
    __slots__ = ("wanted",)
    WANTED_FIELD_NUMBER: _ClassVar[int]
    wanted: bool
    def __init__(self, wanted: bool | None = ...) -> None: ...

class NetObject(_message.Message):
    __slots__ = ("id", "key", "owner")
    KEY_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    key: str
    id: int
    owner: str
    def __init__(self, key: str | None = ..., id: int | None = ..., owner: str | None = ...) -> None: ...

class Context(_message.Message):
    __slots__ = ("objects",)
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    objects: _containers.RepeatedCompositeFieldContainer[NetObject]
    def __init__(self, objects: _Iterable[NetObject | _Mapping] | None = ...) -> None: ...

class RoomRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: str | None = ...) -> None: ...

class RoomState(_message.Message):
    __slots__ = ("name", "state")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNINITIALIZED: _ClassVar[RoomState.State]
        CREATED: _ClassVar[RoomState.State]
        ANCHORED: _ClassVar[RoomState.State]

    UNINITIALIZED: RoomState.State
    CREATED: RoomState.State
    ANCHORED: RoomState.State
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    name: str
    state: RoomState.State
    def __init__(self, name: str | None = ..., state: RoomState.State | str | None = ...) -> None: ...

class CreateRequest(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: str | None = ...) -> None: ...

class Created(_message.Message):
    __slots__ = ("created",)
    CREATED_FIELD_NUMBER: _ClassVar[int]
    created: NetObject
    def __init__(self, created: NetObject | _Mapping | None = ...) -> None: ...

class Destroy(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: int | None = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("function", "parameter")
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_FIELD_NUMBER: _ClassVar[int]
    function: str
    parameter: str
    def __init__(self, function: str | None = ..., parameter: str | None = ...) -> None: ...

class CommandListRequest(_message.Message):
    __slots__ = ("commands", "key", "room")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    room: str
    key: str
    commands: _containers.RepeatedCompositeFieldContainer[Command]
    def __init__(
        self, room: str | None = ..., key: str | None = ..., commands: _Iterable[Command | _Mapping] | None = ...
    ) -> None: ...

class CommandList(_message.Message):
    __slots__ = ("commands",)
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    commands: _containers.RepeatedCompositeFieldContainer[Command]
    def __init__(self, commands: _Iterable[Command | _Mapping] | None = ...) -> None: ...
