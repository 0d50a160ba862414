"""Creates a parameter from its ParamAttr and its initializer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from numpy.typing import DTypeLike

from oarlock._graph import dtypes, unique_name
from oarlock._graph.build import integer
from oarlock._graph.errors import add_source_line, fail, number
from oarlock._graph.parameter import declare_persistable, new_name
from oarlock._graph.program import ParamSettings, default_main_program
from oarlock._graph.variable import Variable
from oarlock.nn.initializer import _GLOBAL, Constant, Initializer, XavierUniform
from oarlock.regularizer import WeightDecayRegularizer


class ParamAttr:
    """A parameter's name, initializer and training settings. Equal names share a value.

    `learning_rate` is a factor on the optimizer's rate, and `regularizer` takes the place of the
    optimizer's `weight_decay`.
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if not isinstance(regularizer, WeightDecayRegularizer | None):
            fail(TypeError, f"regularizer must be an L1Decay or an L2Decay, not {regularizer!r}")
        self.name = name
        self.initializer = initializer
        self.learning_rate = number("ParamAttr", "learning_rate", learning_rate, least=0)
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip


ParamAttrLike: TypeAlias = ParamAttr | Initializer | str | bool | None


@add_source_line()
def make_parameter(
    shape: Sequence[int], dtype: str, attr: ParamAttrLike, default_name: str, default: Initializer
) -> Variable:
    if isinstance(attr, str):
        attr = ParamAttr(name=attr)
    elif isinstance(attr, Initializer):
        attr = ParamAttr(initializer=attr)
    elif attr is None or attr is True:
        attr = ParamAttr()
    elif not isinstance(attr, ParamAttr):
        fail(TypeError, f"a parameter is described by a ParamAttr, not {attr!r}")
    name = attr.name or new_name(default_name)
    known = [integer("create_parameter", size) for size in shape]
    if min(known, default=0) < 0:
        fail(ValueError, f"the parameter {name!r} needs known sizes, not {known}")
    initializer = attr.initializer or _GLOBAL.get(default_name[-1]) or default
    if not isinstance(initializer, Initializer):
        fail(TypeError, f"the initializer of {name!r} must be an Initializer, not {initializer!r}")
    main = default_main_program()
    if main._desc.find_var(name) is not None and main._trace is None:
        return Variable(main, main._desc.persistable(name, known, dtype))
    parameter = declare_persistable(
        name, lambda: initializer._initial_value(known, dtype), parameter=True
    )
    parameter.trainable = attr.trainable
    settings = ParamSettings(
        attr.learning_rate, attr.regularizer, attr.need_clip, attr.do_model_average
    )
    for program in filter(None, (parameter._program, parameter._program._startup)):
        program._param_settings[name] = settings
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: ParamAttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    """By default it starts Xavier uniform, or as zeros if it is a bias."""
    if attr is None and name is not None:
        attr = ParamAttr(name=name)
    stem = f"{name or unique_name.generate('create_parameter')}.{'b' if is_bias else 'w'}"
    default = default_initializer or (Constant() if is_bias else XavierUniform())
    return make_parameter(shape, dtypes.resolve(dtype), attr, stem, default)
