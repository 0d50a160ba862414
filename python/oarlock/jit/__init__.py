"""Traces functions and layers, and saves and loads traced layers, as in `paddle.jit`."""

from oarlock._missing import explain_missing
from oarlock.jit._files import TranslatedLayer, load, save
from oarlock.jit._to_static import not_to_static, to_static

__all__ = ["TranslatedLayer", "load", "not_to_static", "save", "to_static"]

explain_missing(__name__)
