"""The FLAGS_* table."""

from collections.abc import Iterable, Mapping

from oarlock import _core


def get_flags(flags: str | Iterable[str]) -> dict[str, bool | int | str]:
    return {name: _core.get_flag(name) for name in ([flags] if isinstance(flags, str) else flags)}


def set_flags(flags: Mapping[str, bool | int | str]) -> None:
    """Sets all of the flags, or none."""
    before = get_flags(flags)
    try:
        for name, value in flags.items():
            _core.set_flag(name, str(value))
        _core.active_isa()  # Raises for an instruction set that this CPU lacks.
    except ValueError:
        for name, value in before.items():
            _core.set_flag(name, str(value))
        raise
