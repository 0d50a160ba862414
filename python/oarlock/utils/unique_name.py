"""The counters behind the default names of parameters."""

from oarlock._graph.unique_name import generate, guard
from oarlock._missing import explain_missing

__all__ = ["generate", "guard"]

explain_missing(__name__)
