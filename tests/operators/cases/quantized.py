"""Quantising and dequantising."""

import functools

import numpy as np

import oarlock as paddle
from oarlock._graph.build import call_many
from operators.harness import Case, op

RNG = np.random.default_rng(0)


def codes(dtype, *shape):
    info = np.iinfo(dtype)
    return np.asarray(RNG.integers(info.min, info.max, shape, dtype, endpoint=True))


def scales(*shape):
    return np.asarray(RNG.uniform(0.005, 0.02, shape), "float32")


def spread(parameter, x, axis, block):
    if parameter.size == 1:
        return parameter.reshape(())
    if block:
        return parameter.take(np.arange(x.shape[axis]) // block, axis)
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def quantize(x, scale, zero, axis=1, block=0):
    info = np.iinfo(zero.dtype)
    steps = np.rint(x / spread(scale, x, axis, block)) + spread(zero, x, axis, block)
    return np.asarray(np.clip(steps, info.min, info.max), zero.dtype)


def dequantize(q, scale, zero, axis=1, block=0):
    steps = q.astype("int64") - spread(zero, q, axis, block)
    return np.asarray(steps.astype("float32") * spread(scale, q, axis, block))


def dynamic_quantize(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high > low else 1, "float32")
    zero = quantize(-low, scale, np.uint8(0))
    return quantize(x, scale, zero), scale, zero


def in_a_row(library, parts):
    """A case without a gradient has one result."""
    return library.concatenate([part.astype("float32").reshape([-1]) for part in parts])


def dequantize_blocks(packed, scale, zero, bits, depth):
    if bits == 4:
        packed = np.stack([packed % 16, packed // 16], -1).reshape(*packed.shape[:2], -1)
    y = (packed.astype("float32") - zero[..., None]) * scale[..., None]
    return y.reshape(len(y), -1)[:, :depth]


def round_in_blocks(x, block):
    depth = x.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -depth % block)])
    blocks = padded.reshape(*x.shape[:-1], padded.shape[-1] // block, block)
    bound = abs(blocks).max(-1, keepdims=True)
    rounded = np.rint(blocks * (127 / np.where(bound > 0, bound, 1))) * (bound / 127)
    return rounded.reshape(padded.shape)[..., :depth]


def case(name, numpy, inputs, **attrs):
    label = ",".join(f"{key}={value}" for key, value in attrs.items())
    build, numpy = op(name, **attrs), functools.partial(numpy, **attrs)
    return Case(name, build, numpy, inputs, ["float32"], gradient=False, edges=False, label=label)


TIES = np.arange(-300, 300, dtype="float32").reshape(6, 100) / 4
HALF = np.array(0.5, "float32")

CASES = [
    case(
        "round_in_blocks", round_in_blocks, [[(3, 37)], [(16,)], [np.zeros(9, "float32")]], block=8
    ),
    case(
        "quantize",
        quantize,
        [
            [(3, 37), scales(), codes("uint8")],
            [(2, 5, 3), scales(5), codes("int8", 5)],
            [(2, 19), scales(19) / 200, codes("int16")],
            [TIES, HALF, np.array(3, "int8")],
        ],
    ),
    case("quantize", quantize, [[(7, 3), scales(3, 3), codes("uint8", 3, 3)]], axis=0, block=3),
    case(
        "dequantize",
        dequantize,
        [
            [codes("uint8", 3, 37), scales(), codes("uint8")],
            [codes("int8", 2, 5, 3), scales(5), codes("int8", 5)],
            [codes("int16", 2, 19), scales(19), codes("int16")],
            [codes("int32", 2, 4), scales(4), np.array(0, "int32")],
        ],
    ),
    case(
        "dequantize",
        dequantize,
        [[codes("int8", 2, 7), scales(2, 2), codes("int8", 2, 2)]],
        axis=-1,
        block=4,
    ),
    Case(
        "dynamic_quantize",
        lambda x: in_a_row(paddle, call_many("dynamic_quantize", [x])),
        lambda x: in_a_row(np, dynamic_quantize(x)),
        [[(3, 37)], [np.zeros(4, "float32")], [scales(5)], [-scales(2, 2)]],
        ["float32"],
        gradient=False,
        edges=False,
    ),
    case(
        "dequantize_blocks",
        dequantize_blocks,
        [
            [codes("uint8", 3, 2, 8), scales(3, 2), codes("uint8", 3, 2) % 16],
            [codes("uint8", 2, 1, 16), scales(2, 1), np.array(7.5, "float32")],
        ],
        bits=4,
        depth=29,
    ),
    case(
        "dequantize_blocks",
        dequantize_blocks,
        [[codes("uint8", 3, 2, 16), scales(3, 2), codes("uint8")]],
        bits=8,
        depth=32,
    ),
]
