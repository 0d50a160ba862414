"""Activations as layers."""

from __future__ import annotations

from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._function_layer import FunctionLayer
from oarlock.nn._layer import Attr, Layer
from oarlock.nn.initializer import Constant

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class ReLU(FunctionLayer, function=F.relu): ...


class ReLU6(FunctionLayer, function=F.relu6): ...


class LeakyReLU(FunctionLayer, function=F.leaky_relu): ...


class ThresholdedReLU(FunctionLayer, function=F.thresholded_relu): ...


class Hardtanh(FunctionLayer, function=F.hardtanh): ...


class Hardsigmoid(FunctionLayer, function=F.hardsigmoid): ...


class Hardswish(FunctionLayer, function=F.hardswish): ...


class Hardshrink(FunctionLayer, function=F.hardshrink): ...


class Softshrink(FunctionLayer, function=F.softshrink): ...


class Tanhshrink(FunctionLayer, function=F.tanhshrink): ...


class ELU(FunctionLayer, function=F.elu): ...


class CELU(FunctionLayer, function=F.celu): ...


class SELU(FunctionLayer, function=F.selu): ...


class GELU(FunctionLayer, function=F.gelu): ...


class Silu(FunctionLayer, function=F.silu): ...


class Swish(FunctionLayer, function=F.swish): ...


class Mish(FunctionLayer, function=F.mish): ...


class Softplus(FunctionLayer, function=F.softplus): ...


class Softsign(FunctionLayer, function=F.softsign): ...


class Sigmoid(FunctionLayer, function=F.sigmoid): ...


class LogSigmoid(FunctionLayer, function=F.log_sigmoid): ...


class Tanh(FunctionLayer, function=F.tanh): ...


class GLU(FunctionLayer, function=F.glu): ...


class Softmax(FunctionLayer, function=F.softmax): ...


class LogSoftmax(FunctionLayer, function=F.log_softmax): ...


class PReLU(Layer):
    """It learns its slope below 0: one in all, or one for each of `num_parameters` channels."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format = data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Variable) -> Variable:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return f"num_parameters={self._weight.shape[0]}"


class RReLU(FunctionLayer, function=F.rrelu): ...


class Maxout(FunctionLayer, function=F.maxout): ...


class Softmax2D(Layer):
    """Over the channels of an image, or of a batch of images."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def forward(self, x: Variable) -> Variable:
        if x.ndim not in (3, 4):
            fail(ValueError, f"Softmax2D: it takes a rank of 3 or 4, not {x}")
        return F.softmax(x, -3)
