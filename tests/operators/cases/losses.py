"""Losses, labels and directions."""

from functools import partial

import numpy as np

import oarlock.nn.functional as F
from operators.harness import Case, ints

PAIR = [[(3, 7), (3, 7)]]
LABELS = ints(6, 0, -100, 2)
SHARES = (0.05, 0.95)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def weighted_likelihood(logs, labels, weight):
    rows = np.flatnonzero(labels != -100)
    return -(logs[rows, labels[rows]] * weight[labels[rows]]).sum() / weight[labels[rows]].sum()


def smoothed_entropy(x, labels):
    counts = labels != -100
    rows = np.eye(x.shape[-1], dtype=x.dtype)[labels * counts] * 0.75 + 0.25 / x.shape[-1]
    return -(rows * log_softmax(x))[counts].sum() / int(counts.sum())


def weighted_soft_entropy(x, labels, weight):
    labels = labels * 0.75 + 0.25 / x.shape[-1]
    return -((labels * log_softmax(x)).sum(-1) * (labels @ weight)).sum() / (labels @ weight).sum()


def huber(x, y):
    size = abs(x - y)
    return np.where(size <= 1.5, size * size / 2, 1.5 * (size - 0.75))


def divergence(x, share, logs):
    return share * np.where(share <= 0, 0, logs - x)


def binary_entropy(p, y):
    return -y * np.maximum(np.log(p), -100) - (1 - y) * np.maximum(np.log1p(-p), -100)


def logistic_loss(x, y, positive=1):
    yes, no = y * positive, 1 - y
    return abs(x) * np.where(x < 0, yes, no) + (yes + no) * np.log1p(np.exp(-abs(x)))


def norm(x, p, axis):
    return np.linalg.norm(x, p, axis, keepdims=True)


def cosine(a, b):
    a, b = np.broadcast_arrays(a, b)
    return (a * b).sum(1) / (norm(a, 2, 1) * norm(b, 2, 1))[:, 0]


CASES = [
    Case("l1_loss", F.l1_loss, lambda x, y: abs(x - y).mean(), [*PAIR, [(4, 1), (3,)]]),
    Case("huber_loss", partial(F.smooth_l1_loss, reduction="none", delta=1.5), huber, PAIR),
    Case(
        "kl_div",
        partial(F.kl_div, reduction="batchmean"),
        lambda x, y: divergence(x, y, np.log(y)).sum() / len(x),
        PAIR,
        domain=SHARES,
    ),
    Case(
        "kl_div",
        partial(F.kl_div, reduction="none", log_target=True),
        lambda x, y: divergence(x, np.exp(y), y),
        PAIR,
        label="log_target",
    ),
    Case(
        "binary_cross_entropy",
        partial(F.binary_cross_entropy, reduction="none"),
        binary_entropy,
        PAIR,
        domain=SHARES,
    ),
    Case(
        "sigmoid_cross_entropy",
        lambda x, y, *weight: F.binary_cross_entropy_with_logits(x, y, None, "none", *weight),
        logistic_loss,
        [*PAIR, [(3, 7), (3, 7), (7,)]],
    ),
    Case(
        "nll_loss",
        F.nll_loss,
        weighted_likelihood,
        [[(4, 7), LABELS, (7,)]],
        domain=SHARES,
        label="weight",
    ),
    Case(
        "nll_loss",
        partial(F.nll_loss, reduction="none"),
        lambda x, labels: -np.take_along_axis(x, labels[:, None], 1)[:, 0],
        [[(2, 3, 2), ints([2, 0], [1, 1])]],
    ),
    Case(
        "cross_entropy",
        F.cross_entropy,
        lambda x, labels, weight: weighted_likelihood(log_softmax(x), labels, weight),
        [[(4, 7), LABELS, (7,)]],
        domain=SHARES,
        label="weight",
    ),
    Case(
        "cross_entropy",
        partial(F.cross_entropy, label_smoothing=0.25),
        smoothed_entropy,
        [[(4, 7), LABELS]],
        label="smoothing",
    ),
    Case(
        "cross_entropy",
        partial(F.cross_entropy, label_smoothing=0.25),
        weighted_soft_entropy,
        [[(3, 7), (3, 7), (7,)]],
        domain=SHARES,
        label="soft, smoothed and weighted",
    ),
    Case(
        "label_smooth",
        F.label_smooth,
        lambda x, prior=1 / 7: 0.9 * x + 0.1 * prior,
        [[(3, 7)], [(3, 7), (1, 7)]],
    ),
    Case(
        "one_hot",
        lambda labels: F.one_hot(labels % 5, 5),
        lambda labels: np.eye(5, dtype="float32")[labels % 5],
        [[(2, 3)], [()], [(0,)]],
        ["int64", "int32"],
        gradient=False,
    ),
    Case(
        "sequence_mask",
        partial(F.sequence_mask, maxlen=6),
        lambda lengths: (np.arange(6) < lengths[..., None]).astype("int64"),
        [[(2, 3)], [()]],
        ["int64", "int32"],
        gradient=False,
    ),
    *(
        Case(
            "normalize",
            partial(F.normalize, p=p),
            lambda x, p=p: x / norm(x, p, 1),
            [[(2, 5, 3)]],
            label=str(p),
        )
        for p in (1, 2, np.inf)
    ),
    Case("cosine_similarity", F.cosine_similarity, cosine, [*PAIR, [(3, 7), (1, 7)]]),
    Case(
        "log_loss",
        F.log_loss,
        lambda p, y: (y - 1) * np.log(1 - p + 1e-4) - y * np.log(p + 1e-4),
        PAIR,
        domain=(0.1, 0.9),
        edges=False,
    ),
]
