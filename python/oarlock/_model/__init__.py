"""`paddle.Model`, `summary` and `flops`."""

from oarlock._model.model import Model
from oarlock._model.sizes import flops, summary

__all__ = ["Model", "flops", "summary"]
