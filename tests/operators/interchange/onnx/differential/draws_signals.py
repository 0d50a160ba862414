"""Fourier transforms, their windows, and layers that pass on a state."""

import numpy as np

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS

# ONNX Runtime loses digits at lengths that are no power of two. test_signals.py is stricter.
TRANSFORMS = (1e-3, 2e-3)


@draws("DFT")
def dft(d):
    shape = d.shape(2, 3, empty=False)
    axis = d.int(0, len(shape) - 1)
    d.maybe(inverse=[0, 1], onesided=[0, 1])
    parts = 1 + d.get("inverse", 0) if d.get("onesided") else d.int(1, 2)
    shape[axis] = max(shape[axis], 2)
    d.input(d.finite([*shape, parts], d.dtype()))
    d.input(np.array(d.int(2, 12), d.dtype(1)) if d.chance() else None)
    d.setting("axis", d.signed(axis, len(shape) + 1))
    d.tolerance = TRANSFORMS


@draws("STFT")
def stft(d):
    d.maybe(onesided=[0, 1])
    length, dtype, integer = d.pick(1, 5, 8, 20), d.dtype(), d.dtype(1)
    parts = 1 if d.get("onesided", 1) else d.int(1, 2)
    x = d.input(d.finite([d.int(1, 2), length + d.int(0, 30), parts], dtype))
    step = d.input(np.array(d.pick(0, *[1, 3, 5, 40] * 3), integer))
    window = d.input(d.finite([length], dtype) if d.chance() else None)
    d.input(np.array(length, integer) if window is None or d.chance() else None)
    d.tolerance = TRANSFORMS
    if step == 0:
        d.invalid()

    def formula():
        signal = x[..., 0] + 1j * x[..., 1:].sum(-1)
        frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::step]
        y = np.fft.fft(frames if window is None else frames * window)
        y = y[..., : length // 2 + 1] if d.get("onesided", 1) else y
        return [np.stack([y.real, y.imag], -1).astype(dtype)]

    d.specified(formula)


@draws("BlackmanWindow HammingWindow HannWindow")
def window(d):
    d.input(np.array(d.pick(2, 3, 10, 400), d.dtype()))
    d.maybe(periodic=[0, 1], output_datatype=[1, 11], alpha=[0.5], beta=[0.25])
    d.tolerance = (1e-5, 1e-6)


@draws("MelWeightMatrix")
def mel_weights(d):
    integer = d.dtype()
    for number in (d.pick(1, 8, 40), d.pick(16, 33, 400), d.pick(8000, 16000)):
        d.input(np.array(number, integer))
    for hertz in (d.pick(20, 125.5), d.pick(1000, 3900)):
        d.input(np.array(hertz, "float32"))
    d.maybe(output_datatype=[1, 11])
    d.tolerance = (1e-6, 1e-7)


@draws("CausalConvWithState")
def causal_conv(d):
    batch, channels, kernel = d.int(1, 2), d.pick(1, 3, 17), d.int(1, 4)
    d.maybe(dilation=[1, 2, 3], activation=["none", "silu", "swish"])
    d.input(d.finite([batch, channels, d.pick(0, 1, 2, 9)]))
    d.input(d.finite([channels, 1, kernel]), sized=True)
    d.input(d.finite([channels]) if d.chance() else None)
    history = (kernel - 1) * d.get("dilation", 1)
    d.input(d.finite([batch, channels, history]) if d.chance() else None)
    d.output_count, d.tolerance = 2, SUMS


@draws("LinearAttention")
def linear_attention(d):
    batch, steps, keys = d.int(1, 2), d.pick(0, 1, 4, 4), d.int(1, 2)
    key_width, value_width = d.ints(2, 1, 4)
    d.maybe(v_num_heads=[0, keys, 2 * keys], scale=[0.0, 0.7], chunk_size=[2])
    d.maybe(update_rule=["linear", "gated", "delta", "gated_delta"])
    rule, heads = d.get("update_rule", "gated_delta"), d.get("v_num_heads") or keys
    queries = keys * (1 if d.get("v_num_heads") else d.int(1, 3))
    d.set(q_num_heads=queries, kv_num_heads=keys)

    def sequence(width):
        return d.finite([batch, steps, width]) / 4

    for width in (queries * key_width, keys * key_width, heads * value_width):
        d.input(sequence(width))
    d.input(d.finite([batch, heads, key_width, value_width]) if d.chance() else None)
    d.input(-abs(sequence(heads * d.pick(1, key_width))) if "gated" in rule else None)
    d.input(sequence(d.pick(1, heads)) if "delta" in rule else None)
    d.output_count, d.tolerance = d.int(2, len(d.schema.outputs)), SUMS


@draws("TensorScatter")
def tensor_scatter(d):
    shape = d.shape(3, 4, empty=False)
    axis, dtype = d.int(1, len(shape) - 1), d.dtype()
    d.set(axis=d.signed(axis, len(shape)))
    d.maybe(mode=["linear", "circular"])
    room, count = shape[axis], d.int(1, shape[axis])
    d.input(d.values(shape, dtype))
    d.input(d.values([*shape[:axis], count, *shape[axis + 1 :]], dtype))
    last = 2 * room if d.get("mode") == "circular" else room - count
    d.input(np.array(d.ints(shape[0], 0, last)) if d.chance(0.8) else None)
