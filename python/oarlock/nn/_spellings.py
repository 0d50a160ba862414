"""The second names that Paddle gives to its layers, which are PyTorch's."""

from oarlock.nn import _activation, _containers, _conv, _image, _layer, _loss, _padding

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "HuberLoss",
    "LPPool1d",
    "LPPool2d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "SiLU",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]

Module = _layer.Layer
ModuleDict = _containers.LayerDict
ModuleList = _containers.LayerList
SiLU = _activation.Silu
HuberLoss = _loss.SmoothL1Loss
Conv1d = _conv.Conv1D
Conv2d = _conv.Conv2D
Conv3d = _conv.Conv3D
AdaptiveAvgPool1d = _image.AdaptiveAvgPool1D
AdaptiveAvgPool2d = _image.AdaptiveAvgPool2D
AdaptiveAvgPool3d = _image.AdaptiveAvgPool3D
AdaptiveMaxPool1d = _image.AdaptiveMaxPool1D
AdaptiveMaxPool2d = _image.AdaptiveMaxPool2D
AdaptiveMaxPool3d = _image.AdaptiveMaxPool3D
MaxUnpool1d = _image.MaxUnPool1D
MaxUnpool2d = _image.MaxUnPool2D
MaxUnpool3d = _image.MaxUnPool3D
LPPool1d = _image.LPPool1D
LPPool2d = _image.LPPool2D
UpsamplingBilinear2d = _image.UpsamplingBilinear2D
UpsamplingNearest2d = _image.UpsamplingNearest2D
CircularPad1d = _padding.CircularPad1D
CircularPad2d = _padding.CircularPad2D
CircularPad3d = _padding.CircularPad3D
ConstantPad1d = _padding.ConstantPad1D
ConstantPad2d = _padding.ConstantPad2D
ConstantPad3d = _padding.ConstantPad3D
ReflectionPad1d = _padding.ReflectionPad1D
ReflectionPad2d = _padding.ReflectionPad2D
ReflectionPad3d = _padding.ReflectionPad3D
ReplicationPad1d = _padding.ReplicationPad1D
ReplicationPad2d = _padding.ReplicationPad2D
ReplicationPad3d = _padding.ReplicationPad3D
ZeroPad1d = _padding.ZeroPad1D
ZeroPad2d = _padding.ZeroPad2D
ZeroPad3d = _padding.ZeroPad3D
