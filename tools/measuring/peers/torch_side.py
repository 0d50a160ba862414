"""The workloads in PyTorch, with its built-in layers and fused optimizers wherever they fit.

Each function takes the weights and the batch, and returns the function that computes the loss. One
that uses a built-in layer swaps that layer's parameters into the weights. Those of the memory
workloads also take `wrap`, which they apply to the parts that are worth checkpointing.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from measuring.workloads.definitions import (
    ADAM_RATE,
    ALL_WORKLOADS,
    GPT_LAYERS,
    PADDING,
    PENDULUMS,
    SEGMENT_STEPS,
    SGD_RATE,
    TIME_STEP,
    Step,
)
from measuring.workloads.resnets import resnet18_features, resnet50_features

Weights: TypeAlias = dict[str, Tensor]
Loss: TypeAlias = Callable[[], Tensor]
Part: TypeAlias = Callable[..., Any]
Wrap: TypeAlias = Callable[[Part], Part]


def _plain(part: Part) -> Part:
    return part


def _checkpointed(part: Part) -> Part:
    """No workload draws random numbers, so the generator's state need not be kept."""
    return functools.partial(checkpoint, part, use_reentrant=False, preserve_rng_state=False)


def _word_loss(p: Weights, states: Tensor, y: Tensor) -> Tensor:
    logits = torch.addmm(p["bo"], states.flatten(0, -2), p["wo"])
    return F.cross_entropy(logits, y.flatten(), ignore_index=PADDING)


def _lstm_state(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _adopt(p: Weights, layer: torch.nn.Module, prefix: str, values: Weights) -> None:
    """Gives a built-in layer its first values, and has its parameters trained."""
    layer.load_state_dict(values)
    p.update(layer.named_parameters(prefix))


def mlp(p: Weights, x: Tensor, y: Tensor) -> Loss:
    def loss() -> Tensor:
        h = torch.addmm(p["b1"], x, p["w1"]).relu()
        h = torch.addmm(p["b2"], h, p["w2"]).relu()
        return F.cross_entropy(torch.addmm(p["b3"], h, p["w3"]), y)

    return loss


def _built_in_lstm(p: Weights, *names: tuple[str, str]) -> torch.nn.LSTM:
    """With a layer for each named matrix and bias. Its inputs are as wide as its states."""
    width = len(p[names[0][0]]) // 2
    layers, values = torch.nn.LSTM(width, width, len(names)), {}
    for i, (w, b) in enumerate(names):
        values[f"weight_ih_l{i}"], values[f"weight_hh_l{i}"] = p.pop(w).T.chunk(2, 1)
        values[f"bias_ih_l{i}"], values[f"bias_hh_l{i}"] = p.pop(b), torch.zeros(4 * width)
    _adopt(p, layers, "lstm", values)
    return layers


def lstm(p: Weights, x: Tensor, y: Tensor) -> Loss:
    layers = _built_in_lstm(p, ("w0", "b0"), ("w1", "b1"))
    return lambda: _word_loss(p, layers(F.embedding(x, p["e"]))[0], y)


def _cell_steps(
    p: Weights, x: Tensor, y: Tensor, h: Tensor, c: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean loss, and the last state."""
    states = []
    for xt in F.embedding(x, p["e"]):
        gates = F.layer_norm(torch.cat([xt, h], 1) @ p["w"], (512,), p["g"], p["b"])
        h, c = _lstm_state(gates, c)
        states.append(h)
    return _word_loss(p, torch.stack(states), y), h, c


def cell(p: Weights, x: Tensor, y: Tensor) -> Loss:
    zeros = torch.zeros(x.shape[1], 128)
    return lambda: _cell_steps(p, x, y, zeros, zeros)[0]


def longseq(p: Weights, x: Tensor, y: Tensor, wrap: Wrap = _plain) -> Loss:
    """The embedding and the loss are one call for each segment, instead of one for each step."""
    segment = wrap(functools.partial(_cell_steps, p))

    def loss() -> Tensor:
        h = c = torch.zeros(x.shape[1], 128)
        losses = []
        for words, labels in zip(x.split(SEGMENT_STEPS), y.split(SEGMENT_STEPS), strict=True):
            value, h, c = segment(words, labels, h, c)
            losses.append(value)
        return torch.stack(losses).mean()

    return loss


def tinyrnn(p: Weights, x: Tensor, y: Tensor) -> Loss:
    def loss() -> Tensor:
        h, states = torch.zeros(x.shape[1], 32), []
        for xt in x:
            h = torch.tanh(xt @ p["wx"] + h @ p["wh"] + p["b"])
            states.append(h)
        return F.mse_loss(torch.stack(states) @ p["wo"], y)

    return loss


def bigru(p: Weights, x: Tensor, lengths: Tensor, y: Tensor) -> Loss:
    """Packing the words and labels is left out of the step, and nothing computes on padding."""
    layer, values = torch.nn.GRU(len(p["wx0"]), len(p["wh0"]), bidirectional=True), {}
    for d, suffix in enumerate(("l0", "l0_reverse")):
        for ours, theirs in (("x", "ih"), ("h", "hh")):
            values[f"weight_{theirs}_{suffix}"] = p.pop(f"w{ours}{d}").T
            values[f"bias_{theirs}_{suffix}"] = p.pop(f"b{ours}{d}")
    _adopt(p, layer, "gru", values)
    words, labels = (
        torch.nn.utils.rnn.pack_padded_sequence(ids, lengths.cpu(), enforce_sorted=False)
        for ids in (x, y)
    )

    def loss() -> Tensor:
        xs = torch.nn.utils.rnn.PackedSequence(F.embedding(words.data, p["e"]), words.batch_sizes)
        return _word_loss(p, layer(xs)[0].data, labels.data)

    return loss


def _decode(p: Weights, states: Tensor, x: Tensor, y: Tensor, wrap: Wrap = _plain) -> Tensor:
    """The words' share of the gates is one product ahead of the loop."""
    rows, _, width = states.shape
    keys = states @ p["wk"]
    from_word, from_rest = p["w"].split([width, 2 * width])
    score = wrap(lambda query: (keys + query.unsqueeze(1)).tanh_() @ p["v"])
    h = c = torch.zeros(rows, width)
    outputs = []
    for word in F.embedding(x, p["e"]) @ from_word + p["b"]:
        context = torch.bmm(score(h @ p["wq"]).softmax(1).unsqueeze(1), states).squeeze(1)
        h, c = _lstm_state(torch.addmm(word, torch.cat([context, h], 1), from_rest), c)
        outputs.append(h)
    return _word_loss(p, torch.stack(outputs), y)


def decoder(p: Weights, source: Tensor, x: Tensor, y: Tensor) -> Loss:
    return lambda: _decode(p, F.embedding(source, p["encoder"]), x, y)


def attention(p: Weights, source: Tensor, x: Tensor, y: Tensor, wrap: Wrap = _plain) -> Loss:
    encoder = _built_in_lstm(p, ("we", "be"))

    def loss() -> Tensor:
        states = encoder(F.embedding(source, p["encoder"]))[0]
        return _decode(p, states.transpose(0, 1).contiguous(), x, y, wrap)

    return loss


def simulator(p: Weights, x: Tensor, y: Tensor) -> Loss:
    """On two vectors instead of eight scalars, which takes an eighth of the calls."""
    identity = torch.eye(PENDULUMS, dtype=torch.float64)
    differences = identity.diff(dim=0)
    laplacian = differences.T @ differences

    def loss() -> Tensor:
        springs = -TIME_STEP * p["coupling"] * laplacian
        gravity = -TIME_STEP * torch.stack([p[f"k{i}"] for i in range(PENDULUMS)])
        kept = 1 - TIME_STEP * p["damping"]
        angles = speeds = torch.zeros(PENDULUMS, dtype=torch.float64)
        path = []
        for push in torch.outer(TIME_STEP * p["gain"] * x, identity[0]):
            speeds = (
                push.addmv(springs, angles).addcmul(gravity, angles.sin()).addcmul(kept, speeds)
            )
            angles = angles.add(speeds, alpha=TIME_STEP)
            path.append(angles)
        return F.mse_loss(torch.stack(path)[:, -1], y)

    return loss


def cnn(p: Weights, x: Tensor, y: Tensor) -> Loss:
    def loss() -> Tensor:
        h = x
        for w, b in ((p["c1"], p["b1"]), (p["c2"], p["b2"])):
            h = F.conv2d(h, w, b, padding=1).contiguous(memory_format=torch.channels_last)
            h = F.max_pool2d(h.relu(), 2)
        h = torch.addmm(p["b3"], h.flatten(1), p["w3"]).relu()
        return F.cross_entropy(torch.addmm(p["b4"], h, p["w4"]), y)

    return loss


def gpt(p: Weights, x: Tensor, y: Tensor, wrap: Wrap = _plain) -> Loss:
    @wrap
    def block(h: Tensor, i: int) -> Tensor:
        qkv = F.layer_norm(h, (128,), p[f"g1{i}"], p[f"h1{i}"]) @ p[f"qkv{i}"]
        q, k, v = qkv.view(16, 128, 3, 4, 32).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + mixed.transpose(1, 2).flatten(2) @ p[f"o{i}"]
        normal = F.layer_norm(h, (128,), p[f"g2{i}"], p[f"h2{i}"])
        return h + F.gelu(normal @ p[f"up{i}"], approximate="tanh") @ p[f"down{i}"]

    def loss() -> Tensor:
        h = F.embedding(x, p["e"]) + p["pos"]
        for i in range(GPT_LAYERS):
            h = block(h, i)
        return F.cross_entropy((h @ p["wo"]).flatten(0, 1), y.flatten())

    return loss


def _resnet(features: Part, p: Weights, x: Tensor, y: Tensor) -> Loss:
    """The images and the weights are channels-last from the start."""
    x = x.contiguous(memory_format=torch.channels_last)
    running = {}
    for key, w in p.items():
        if w.dim() == 4:
            p[key] = w.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
            running[key] = torch.zeros(len(w)), torch.ones(len(w))

    def unit(h: Tensor, name: str, stride: int) -> Tensor:
        w = p[f"w{name}"]
        h = F.conv2d(h, w, stride=stride, padding=w.shape[2] // 2)
        return F.batch_norm(h, *running[f"w{name}"], p[f"g{name}"], p[f"h{name}"], training=True)

    def loss() -> Tensor:
        h = features(x, unit, torch.relu_, lambda h: F.max_pool2d(h, 3, 2, 1))
        return F.cross_entropy(torch.addmm(p["bo"], h.mean((2, 3)), p["wo"]), y)

    return loss


def resnet18(p: Weights, x: Tensor, y: Tensor) -> Loss:
    return _resnet(resnet18_features, p, x, y)


def resnet50(p: Weights, x: Tensor, y: Tensor, wrap: Wrap = _plain) -> Loss:
    """Checkpointing updates the running statistics twice, which the loss does not depend on."""
    return _resnet(functools.partial(resnet50_features, wrap=wrap), p, x, y)


_LOSSES: dict[str, Callable[..., Loss]] = {
    f.__name__: f for f in (mlp, lstm, cell, tinyrnn, bigru, decoder, simulator, cnn, gpt, resnet18)
} | {f.__name__: f for f in (attention, longseq, resnet50)}


def make_step(
    name: str, compiled: bool = False, checkpointed: bool = False, device: str = "cpu"
) -> Step:
    workload = ALL_WORKLOADS[name]()
    weights = {
        key: torch.tensor(w, requires_grad=True, device=device)
        for key, w in workload.weights.items()
    }
    model = functools.partial(_LOSSES[name], wrap=_checkpointed) if checkpointed else _LOSSES[name]
    loss = model(
        weights, **{key: torch.tensor(x, device=device) for key, x in workload.batch.items()}
    )
    if compiled:
        loss = torch.compile(loss)
    if workload.optimizer == "adam":
        optimizer = torch.optim.Adam(weights.values(), ADAM_RATE, fused=True)
    else:
        optimizer = torch.optim.SGD(weights.values(), SGD_RATE, fused=True)

    def step() -> float:
        value = loss()
        value.backward()
        optimizer.step()
        optimizer.zero_grad()  # Last, so that no gradient is held between steps.
        return float(value.item())

    return step
