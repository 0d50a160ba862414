"""Transforms of functions, with JAX's signatures.

They append ops while a program or a trace is built, and give values for arrays elsewhere.
"""

from oarlock._missing import explain_missing
from oarlock.func._check import check_grads
from oarlock.func._derivatives import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp
from oarlock.func._loops import scan, vmap

__all__ = [
    "check_grads",
    "grad",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
]

explain_missing(__name__)
