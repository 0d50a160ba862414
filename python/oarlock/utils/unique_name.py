"""The counters behind the default names of parameters."""

from oarlock._missing import explain_missing
from oarlock._unique_name import generate, guard

__all__ = ["generate", "guard"]

explain_missing(__name__)
