"""Oarlock's own version, under the names of `paddle.version`."""

from oarlock import _core
from oarlock._missing import explain_missing

__all__ = ["full_version", "major", "minor", "patch", "show"]

full_version = _core.version
major, minor, patch = full_version.split(".")[:3]


def show() -> None:
    print(f"full_version: {full_version}\nmajor: {major}\nminor: {minor}\npatch: {patch}")


explain_missing(__name__)
