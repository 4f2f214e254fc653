"""The public bus: every headset's objects, in the anchor frame. docs/reference/bus.md describes it."""

from nreal_observer.bridge.bus.client import BusClient
from nreal_observer.bridge.bus.messages import Created, Headset, ObjectPose, Poses, Removed, Rpc, Values

__all__ = ["BusClient", "Created", "Headset", "ObjectPose", "Poses", "Removed", "Rpc", "Values"]
