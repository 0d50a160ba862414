"""Optimizers. `minimize` appends gradient and update ops; each run is then a step."""

from oarlock._missing import explain_missing
from oarlock.optimizer import lr
from oarlock.optimizer._algorithms import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lamb,
    Momentum,
    NAdam,
    RAdam,
    RMSProp,
)
from oarlock.optimizer._lbfgs import LBFGS
from oarlock.optimizer._optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "lr",
]

explain_missing(__name__)
