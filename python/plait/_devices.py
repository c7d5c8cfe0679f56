from dataclasses import dataclass

from plait import _core


@dataclass(frozen=True)
class Device:
    name: str
    """What `device=` takes."""
    description: str


def devices() -> list[Device]:
    """The devices that can be used on this machine."""
    return [Device(name, description) for name, description in _core.devices()]


def missing_devices() -> list[Device]:
    """The kinds of device that cannot be used, each described by what it lacks."""
    return [Device(name, description) for name, description in _core.missing_devices()]
