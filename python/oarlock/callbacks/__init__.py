"""What `Model.fit` calls as it trains, as in `paddle.callbacks`."""

from oarlock._missing import explain_missing
from oarlock.callbacks._callback import Callback
from oarlock.callbacks._monitors import EarlyStopping, ReduceLROnPlateau
from oarlock.callbacks._progress import ProgBarLogger
from oarlock.callbacks._routine import LRScheduler, ModelCheckpoint
from oarlock.callbacks._tensorboard import TensorBoard, VisualDL

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
    "TensorBoard",
    "VisualDL",
]

explain_missing(__name__)
