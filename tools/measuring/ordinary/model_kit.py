"""What the models of `tools/measure models` are written with, so that one text serves both sides.

The two frameworks spell most things alike. A kit bridges the rest, and gives both the same seeded
data and first weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from measuring.ordinary.op_operands import Array

Tensor: TypeAlias = Any
Loss: TypeAlias = Callable[[], Tensor]
RATE = 1e-3


class Kit(ABC):
    p: Any  # The package.
    F: Any  # Its functional module.

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int) -> Tensor:
        return self.data(self.rng.standard_normal(shape, "float32"))

    def ids(self, limit: int, *shape: int) -> Tensor:
        return self.data(self.rng.integers(0, limit, shape))

    def bits(self, *shape: int) -> Tensor:
        return self.data((self.rng.random(shape) < 0.3).astype("float32"))

    def first_weights(self, *shape: int) -> Array:
        reach = (np.prod(shape) / max(shape[0], shape[-1])) ** -0.5 if len(shape) > 1 else 0.1
        return self.rng.uniform(-reach, reach, shape).astype("float32")

    def mlp(self, *widths: int) -> Callable[[Tensor], Tensor]:
        """Linear layers with ReLUs between them."""
        layers = [self.layer("Linear", *widths[i : i + 2]) for i in range(len(widths) - 1)]

        def forward(x: Tensor) -> Tensor:
            for layer in layers[:-1]:
                x = self.F.relu(layer(x))
            return layers[-1](x)

        return forward

    @abstractmethod
    def data(self, array: Array) -> Tensor: ...

    @abstractmethod
    def parameter(self, *shape: int) -> Tensor: ...

    @abstractmethod
    def layer(self, name: str, *arguments: Any, **options: Any) -> Any:
        """By Paddle's name and arguments."""

    @abstractmethod
    def permute(self, x: Tensor, *axes: int) -> Tensor: ...

    @abstractmethod
    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """NumPy's `take_along_axis`."""

    @abstractmethod
    def segment_sum(self, rows: Tensor, segments: Tensor, count: int) -> Tensor: ...

    @abstractmethod
    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """On [batch, length, heads, width]."""

    @abstractmethod
    def solve_lower(self, factor: Tensor, sides: Tensor) -> Tensor: ...


class OarlockKit(Kit):
    def __init__(self) -> None:
        import oarlock

        super().__init__()
        self.p, self.F = oarlock, oarlock.nn.functional
        self.feed: dict[str, Array] = {}

    def data(self, array: Array) -> Tensor:
        name = f"input{len(self.feed)}"
        self.feed[name] = array
        return self.p.static.data(name, array.shape, array.dtype)

    def parameter(self, *shape: int) -> Tensor:
        first = self.p.nn.initializer.Assign(self.first_weights(*shape))
        return self.p.create_parameter(shape, "float32", default_initializer=first)

    def layer(self, name: str, *arguments: Any, **options: Any) -> Any:
        layer = getattr(self.p.nn, name)(*arguments, **options)
        for weights in layer.parameters() if "Norm" not in name else ():
            weights.set_value(self.first_weights(*weights.shape))
        return layer

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return x.transpose(axes)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return self.p.take_along_axis(x, indices, axis)

    def segment_sum(self, rows: Tensor, segments: Tensor, count: int) -> Tensor:
        return self.p.index_add(self.p.zeros([count, *rows.shape[1:]]), segments, 0, rows)

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return self.F.scaled_dot_product_attention(q, k, v)

    def solve_lower(self, factor: Tensor, sides: Tensor) -> Tensor:
        return self.p.linalg.triangular_solve(factor, sides, upper=False)


class TorchKit(Kit):
    def __init__(self) -> None:
        import torch

        super().__init__()
        self.p, self.F = torch, torch.nn.functional
        self.parameters: list[Tensor] = []

    def data(self, array: Array) -> Tensor:
        return self.p.tensor(array)

    def parameter(self, *shape: int) -> Tensor:
        self.parameters.append(self.p.tensor(self.first_weights(*shape), requires_grad=True))
        return self.parameters[-1]

    def layer(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name in ("LSTM", "GRU"):
            options |= {"batch_first": True, "bidirectional": bool(options.pop("direction", ""))}
        own = name.replace("2DTranspose", "Transpose2D").replace("1DTranspose", "Transpose1D")
        layer = getattr(self.p.nn, own[:-1] + "d" if own[-1] == "D" else own)(*arguments, **options)
        for weights in layer.parameters() if "Norm" not in name else ():
            is_transposed = name == "Linear"
            first = self.first_weights(*weights.shape[:: -1 if is_transposed else 1])
            weights.data.copy_(self.p.tensor(first.T if is_transposed else first))
        self.parameters += layer.parameters()
        return layer

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return x.permute(axes)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return x.gather(axis, indices)

    def segment_sum(self, rows: Tensor, segments: Tensor, count: int) -> Tensor:
        return self.p.zeros([count, *rows.shape[1:]]).index_add(0, segments, rows)

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads_first = (x.transpose(1, 2) for x in (q, k, v))
        return self.F.scaled_dot_product_attention(*heads_first).transpose(1, 2)

    def solve_lower(self, factor: Tensor, sides: Tensor) -> Tensor:
        return self.p.linalg.solve_triangular(factor, sides, upper=False)
