"""The libraries that the examples need and the rest of the package does not."""

import importlib


def require_extra(module: str, purpose: str) -> None:
    """Raises ValueError, with the command that installs the module, if it cannot be imported."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f"{purpose} needs the extra 'examples' ({error}); run: pip install 'oarlock[examples]'"
        ) from None
