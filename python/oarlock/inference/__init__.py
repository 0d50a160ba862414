"""Serves a saved model, Oarlock's, Paddle's or ONNX, natively or on ONNX Runtime."""

from oarlock import _core
from oarlock._missing import explain_missing
from oarlock.inference._config import Config, PlaceType, PrecisionType
from oarlock.inference._predictor import (
    DataType,
    ModelMetadata,
    Predictor,
    PredictorPool,
    Tensor,
    TensorInfo,
    create_predictor,
)
from oarlock.inference._quantize import QuantizationReport, quantize

__all__ = [
    "Config",
    "DataType",
    "ModelMetadata",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "QuantizationReport",
    "Tensor",
    "TensorInfo",
    "create_predictor",
    "get_version",
    "quantize",
]


def get_version() -> str:
    return _core.version


explain_missing(__name__)
