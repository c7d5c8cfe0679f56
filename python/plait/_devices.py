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
