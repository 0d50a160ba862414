"""Convolutions as layers."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import DTypeLike

from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, Padding, check_divisible, check_positive, per_axis
from oarlock.nn._layer import Attr, Layer
from oarlock.nn.initializer import Initializer, Normal, XavierUniform

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


def filter_spec(
    function: str, inputs: int, outputs: int, window: list[int], groups: int, transposed: bool
) -> tuple[list[int], Initializer]:
    """A filter's shape, and its default initializer."""
    check_positive(
        function, in_channels=inputs, out_channels=outputs, kernel_size=min(window), groups=groups
    )
    check_divisible(function, groups, in_channels=inputs, out_channels=outputs)
    if transposed:
        return [inputs, outputs // groups, *window], XavierUniform()
    return [outputs, inputs // groups, *window], Normal(
        0, math.sqrt(2 / inputs / math.prod(window))
    )


class _ConvBase(Layer):
    """A filter and a bias, with the settings to pass on to the function that applies them."""

    _AXES: int

    def __init__(
        self,
        channels: tuple[int, int],
        kernel_size: Extent,
        attrs: tuple[Attr, Attr],
        dtype: DTypeLike | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        function = type(self).__name__
        self._settings = settings
        self._in_channels, self._out_channels = channels
        # Scripts read these, as in fusing a convolution with a batch norm.
        self._stride = per_axis(function, "stride", settings["stride"], self._AXES)
        self._dilation = per_axis(function, "dilation", settings["dilation"], self._AXES)
        self._padding, self._groups = settings["padding"], settings["groups"]
        self._data_format = settings["data_format"]
        self._kernel_size = per_axis(function, "kernel_size", kernel_size, self._AXES)
        shape, initializer = filter_spec(
            function, *channels, self._kernel_size, settings["groups"], "output_padding" in settings
        )
        self.weight = self.create_parameter(shape, attrs[0], dtype, False, initializer)
        self.bias = self.create_parameter([channels[1]], attrs[1], dtype, True)

    def _transposed_settings(self, output_size: Extent | None) -> dict[str, Any]:
        """Returns the settings for one call. An `output_size` replaces `output_padding`."""
        if output_size is None:
            return self._settings
        return self._settings | {"output_size": output_size, "output_padding": 0}

    def extra_repr(self) -> str:
        settings = "".join(f", {name}={value}" for name, value in self._settings.items())
        channels = f"{self._in_channels}, {self._out_channels}"
        return f"{channels}, kernel_size={self._kernel_size}{settings}"


class _Conv(_ConvBase):
    _FORMAT: str  # The default data_format.

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Padding = 0,
        dilation: Extent = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
    ) -> None:
        if padding_mode != "zeros" and not (
            padding_mode in ("reflect", "replicate", "circular") and isinstance(padding, int)
        ):
            fail(
                ValueError,
                f"{type(self).__name__}: padding_mode must be 'zeros', or with an integer padding "
                f"'reflect', 'replicate' or 'circular', not {padding_mode!r} with {padding!r}",
            )
        super().__init__(
            (in_channels, out_channels),
            kernel_size,
            (weight_attr, bias_attr if bias else False),
            dtype,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format or self._FORMAT,
        )
        self._padding_mode = padding_mode

    def forward(self, x: Variable) -> Variable:
        settings = self._settings
        if self._padding_mode != "zeros":
            margins = [settings["padding"]] * 2 * self._AXES
            x = F.pad(x, margins, self._padding_mode, data_format=settings["data_format"])
            settings = settings | {"padding": 0}
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._AXES - 1]
        return convolve(x, self.weight, self.bias, **settings)


class Conv1D(_Conv):
    """Its weight is [out_channels, in_channels / groups, length]."""

    _AXES, _FORMAT = 1, "NCL"


class Conv2D(_Conv):
    """Its weight is [out_channels, in_channels / groups, height, width]."""

    _AXES, _FORMAT = 2, "NCHW"


class Conv3D(_Conv):
    """Its weight is [out_channels, in_channels / groups, depth, height, width]."""

    _AXES, _FORMAT = 3, "NCDHW"


class Conv1DTranspose(_ConvBase):
    """Its weight is [in_channels, out_channels / groups, length]."""

    _AXES = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Padding = 0,
        output_padding: Extent = 0,
        groups: int = 1,
        dilation: Extent = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            (in_channels, out_channels),
            kernel_size,
            (weight_attr, bias_attr),
            stride=stride,
            padding=padding,
            output_padding=output_padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format,
        )

    def forward(self, x: Variable, output_size: Extent | None = None) -> Variable:
        return F.conv1d_transpose(
            x, self.weight, self.bias, **self._transposed_settings(output_size)
        )


class Conv2DTranspose(_ConvBase):
    """Its weight is [in_channels, out_channels / groups, height, width]."""

    _AXES = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Padding = 0,
        output_padding: Extent = 0,
        dilation: Extent = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            (in_channels, out_channels),
            kernel_size,
            (weight_attr, bias_attr),
            stride=stride,
            padding=padding,
            output_padding=output_padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format,
        )

    def forward(self, x: Variable, output_size: Extent | None = None) -> Variable:
        return F.conv2d_transpose(
            x, self.weight, self.bias, **self._transposed_settings(output_size)
        )


class Conv3DTranspose(_ConvBase):
    """Its weight is [in_channels, out_channels / groups, depth, height, width]."""

    _AXES = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Extent,
        stride: Extent = 1,
        padding: Padding = 0,
        output_padding: Extent = 0,
        dilation: Extent = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            (in_channels, out_channels),
            kernel_size,
            (weight_attr, bias_attr),
            stride=stride,
            padding=padding,
            output_padding=output_padding,
            dilation=dilation,
            groups=groups,
            data_format=data_format,
        )

    def forward(self, x: Variable, output_size: Extent | None = None) -> Variable:
        return F.conv3d_transpose(
            x, self.weight, self.bias, **self._transposed_settings(output_size)
        )
