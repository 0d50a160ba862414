from oarlock._missing import explain_missing
from oarlock.utils import download, unique_name
from oarlock.utils._custom import call_op, custom_gradient, load_op_library, op_library_flags

__all__ = [
    "call_op",
    "custom_gradient",
    "download",
    "load_op_library",
    "op_library_flags",
    "unique_name",
]


explain_missing(__name__)
