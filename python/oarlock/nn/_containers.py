"""Layers that hold other layers, or parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from oarlock._graph.variable import Edits, Variable
from oarlock.nn._layer import Layer

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]

_S = TypeVar("_S", bound="_Ordered")


class _Ordered(Layer):
    """Its sublayers as a list. Those without a name of their own are named by their position."""

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def _name_at(self, key: int | str) -> str:
        if isinstance(key, str):
            return key
        if not -len(self) <= key < len(self):
            raise IndexError(f"{type(self).__name__}: no layer {key} among {len(self)}")
        return list(self._sub_layers)[key]

    def _replace_all(self, named: list[tuple[str, Any]]) -> None:
        self._sub_layers = {
            str(position) if name.isdigit() else name: layer
            for position, (name, layer) in enumerate(named)
        }

    def __getitem__(self, key: int | str | slice) -> Any:
        if isinstance(key, slice):
            return type(self)().extend(list(self)[key])
        return self._sub_layers[self._name_at(key)]

    def __setitem__(self, key: int | str, sublayer: Layer) -> None:
        self.add_sublayer(self._name_at(key), sublayer)

    def __delitem__(self, key: int | str | slice) -> None:
        for name in list(self._sub_layers)[key] if isinstance(key, slice) else [self._name_at(key)]:
            del self._sub_layers[name]
        self._replace_all(list(self._sub_layers.items()))

    def append(self: _S, sublayer: Layer) -> _S:
        position = len(self)
        while str(position) in self._sub_layers:  # A name that the user chose may be a number.
            position += 1
        self.add_sublayer(str(position), sublayer)
        return self

    def extend(self: _S, sublayers: Iterable[Layer]) -> _S:
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self: _S, index: int, sublayer: Layer) -> _S:
        *named, new = self.append(sublayer)._sub_layers.items()
        named.insert(index, new)
        self._replace_all(named)
        return self


class LayerList(_Ordered):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())


class Sequential(_Ordered):
    """Each layer takes what the one before gives. It is made of layers, or of (name, layer)."""

    def __init__(self, *layers: Layer | tuple[str, Layer] | Mapping[str, Layer]) -> None:
        super().__init__()
        for item in layers:
            if isinstance(item, tuple | list):
                self.add_sublayer(*item)
            elif isinstance(item, Mapping) and not isinstance(item, Layer):
                for name, layer in item.items():
                    self.add_sublayer(name, layer)
            else:
                self.append(item)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class LayerDict(Layer, MutableMapping[str, Layer]):
    def __init__(
        self, sublayers: Mapping[str, Layer] | Iterable[tuple[str, Layer]] | None = None
    ) -> None:
        super().__init__()
        self.update(sublayers or {})

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        Edits.count += 1
        del self._sub_layers[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    # Like every layer, it equals itself alone.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class ParameterList(Layer):
    def __init__(self, parameters: Iterable[Variable] | None = None) -> None:
        super().__init__()
        for parameter in parameters or ():
            self.append(parameter)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def append(self, parameter: Variable) -> ParameterList:
        self.add_parameter(str(len(self)), parameter)
        return self


class ParameterDict(Layer, MutableMapping[str, Variable]):
    def __init__(
        self, parameters: Mapping[str, Variable] | Iterable[tuple[str, Variable]] | None = None
    ) -> None:
        super().__init__()
        self.update(parameters or {})

    def __getitem__(self, key: str) -> Any:
        return self._parameters[key]

    def __setitem__(self, key: str, parameter: Variable) -> None:
        self.add_parameter(key, parameter)

    def __delitem__(self, key: str) -> None:
        Edits.count += 1
        del self._parameters[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def __len__(self) -> int:
        return len(self._parameters)

    __eq__ = object.__eq__
    __hash__ = object.__hash__
