"""Linear maps, embeddings, dropout, and the normalisation and similarity of vectors."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph.build import as_list, call, program_of, random_key, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Variable
from oarlock.nn._arguments import channel_axis

__all__ = [
    "bilinear",
    "cosine_similarity",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "embedding",
    "linear",
    "normalize",
    "pairwise_distance",
]


def linear(
    x: Variable, weight: Variable, bias: Variable | None = None, name: str | None = None
) -> Variable:
    """`weight` is [in, out]."""
    product = call("matmul", x, weight)
    return product if bias is None else call("add", product, bias)


def embedding(
    x: Variable,
    weight: Variable,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Variable:
    """The rows of `weight`. That of `padding_idx` reads as zeros, and learns nothing.

    `sparse` lets an optimizer with `lazy_mode` skip the rows that a step has not used.
    """
    unsupported("embedding", max_norm=max_norm is not None, scale_grad_by_freq=scale_grad_by_freq)
    if padding_idx is None:
        return call("embedding", x, weight, sparse=bool(sparse))
    rows = variable("embedding", weight).shape[0] if weight.ndim else 0
    if (rows >= 0 or padding_idx < 0) and not -rows <= padding_idx < rows:
        fail(ValueError, f"embedding: padding_idx {padding_idx} is out of range for {weight}")
    padding = padding_idx + rows if padding_idx < 0 else padding_idx
    return call("embedding", x, weight, padding=[padding], sparse=bool(sparse))


def dropout(
    x: Variable,
    p: float = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Variable:
    """With `axis`, the mask varies along those axes only. A test clone turns it off."""
    unsupported("dropout", inplace=bool(inplace))
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        fail(
            ValueError,
            f"dropout: mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}",
        )
    key = [random_key(program_of([variable("dropout", x)]))] if training else []
    return call("dropout", x, *key, p=p, axes=as_list(axis), upscale=mode == "upscale_in_train")


def dropout1d(
    input: Variable, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Variable:
    """Drops whole channels of each sequence, in [batch, channels, length] or [channels, length]."""
    if variable("dropout1d", input).ndim not in (2, 3):
        fail(ValueError, f"dropout1d: it takes a sequence or a batch of them, not {input}")
    unsupported("dropout1d", inplace=inplace)
    return dropout(input, p, list(range(input.ndim - 1)), training)


def dropout2d(
    x: Variable,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Drops whole channels of each image."""
    if variable("dropout2d", x).ndim != 4:
        fail(ValueError, f"dropout2d: it takes a batch of images, not {x}")
    return dropout(x, p, [0, channel_axis("dropout2d", data_format)], training)


def dropout3d(
    x: Variable,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Variable:
    """Drops whole channels of each volume."""
    if variable("dropout3d", x).ndim != 5:
        fail(ValueError, f"dropout3d: it takes a batch of volumes, not {x}")
    return dropout(x, p, [0, channel_axis("dropout3d", data_format)], training)


def normalize(
    x: Variable,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: None = None,
    name: str | None = None,
) -> Variable:
    """Divides `x` by its p-norm along the axis, or by `epsilon` if that is greater."""
    unsupported("normalize", out=out is not None)
    return call("normalize", x, p=p, axis=axis, epsilon=epsilon)


def cosine_similarity(x1: Variable, x2: Variable, axis: int = 1, eps: float = 1e-8) -> Variable:
    return call("cosine_similarity", x1, x2, axis=axis, epsilon=eps)


def pairwise_distance(
    x: Variable,
    y: Variable,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Variable:
    """The p-norm of `x - y + epsilon` along the last axis."""
    return call("vector_norm", x - y + epsilon, p=float(p), axes=[-1], keepdim=bool(keepdim))


def bilinear(
    x1: Variable,
    x2: Variable,
    weight: Variable,
    bias: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """For each pair of rows and each k, `x1 @ weight[k] @ x2`."""
    if [variable("bilinear", x).ndim for x in (x1, x2, weight)] != [2, 2, 3]:
        fail(ValueError, f"bilinear: it takes ranks of 2, 2 and 3, not {x1}, {x2} and {weight}")
    forms = (call("matmul", x1, weight) * x2).sum(-1).T
    return forms if bias is None else forms + bias
