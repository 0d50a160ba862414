"""The names that Paddle keeps under `incubate`."""

from oarlock._missing import explain_missing
from oarlock.incubate import optimizer

__all__ = ["optimizer"]

explain_missing(__name__)
