"""The counters behind the default names of parameters."""

from oarlock._unique_name import generate, guard

__all__ = ["generate", "guard"]
