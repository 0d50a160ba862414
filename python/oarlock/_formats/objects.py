"""`paddle.save` and `paddle.load`."""

from oarlock._formats.files import load_object as load

__all__ = ["load"]
