"""Networks inside a numerical method. Each makes its data and layers, and returns its loss."""

import numpy as np

from measuring.ordinary.model_kit import Kit, Loss, Tensor


def coupling_flow(k: Kit) -> Loss:
    x, nets = k.normal(512, 4), [k.mlp(2, 64, 64, 4) for _ in range(6)]

    def loss() -> Tensor:
        h, volume = x, 0
        for net in nets:
            out = net(h[:, :2])
            scales = k.p.tanh(out[:, :2])
            h = k.p.concat([h[:, 2:] * k.p.exp(scales) + out[:, 2:], h[:, :2]], 1)
            volume = volume + scales.sum(1)
        return ((h**2).sum(1) / 2 - volume).mean()

    return loss


def optimal_transport(k: Kit) -> Loss:
    x, y, move = k.normal(256, 3), k.normal(300, 3), k.mlp(3, 32, 3)

    def loss() -> Tensor:
        costs = ((move(x).unsqueeze(1) - y) ** 2).sum(2)
        plan = -costs
        for _ in range(10):
            plan = k.F.log_softmax(k.F.log_softmax(plan, 1), 0)
        return (k.p.exp(plan) * costs).sum() / 300

    return loss


def capsules(k: Kit) -> Loss:
    x, y, weights = k.normal(16, 128, 1, 1, 8), k.bits(16, 10), k.parameter(128, 10, 8, 16)

    def loss() -> Tensor:
        votes = (x @ weights).squeeze(3)
        logits = votes[..., :1] * 0
        for _ in range(3):
            poses = k.F.normalize((k.F.softmax(logits, 2) * votes).sum(1, keepdim=True), 2, 3)
            logits = logits + (votes * poses).sum(3, keepdim=True)
        return k.F.binary_cross_entropy_with_logits(logits.mean(1).squeeze(2), y)

    return loss


def vector_quantiser(k: Kit) -> Loss:
    x, codes = k.normal(1024, 64), k.parameter(256, 16)
    encode, decode = k.mlp(64, 128, 16), k.mlp(16, 128, 64)

    def loss() -> Tensor:
        z = encode(x)
        nearest = codes[k.p.argmin((codes**2).sum(1) - 2 * z @ codes.T, 1)]
        return k.F.mse_loss(decode(z + (nearest - z).detach()), x) + k.F.mse_loss(nearest, z)

    return loss


def survival_model(k: Kit) -> Loss:
    x, times, events, risk = k.normal(4096, 30), k.normal(4096), k.bits(4096), k.mlp(30, 32, 1)

    def loss() -> Tensor:
        order = k.p.argsort(-times)
        hazards = risk(x).squeeze(1)[order]
        return ((k.p.log(k.p.cumsum(k.p.exp(hazards), 0)) - hazards) * events[order]).mean()

    return loss


def heat_equation(k: Kit) -> Loss:
    start, seen, conductivity = k.normal(8, 64, 64), k.normal(8, 64, 64), k.parameter(64, 64)

    def loss() -> Tensor:
        u = start
        for _ in range(10):
            around = sum(k.p.roll(u, shift, axis) for shift in (1, -1) for axis in (1, 2))
            u = u + 0.2 * k.F.sigmoid(conductivity) * (around - 4 * u)
        return k.F.mse_loss(u, seen)

    return loss


def soft_forest(k: Kit) -> Loss:
    x, y, split, leaves = k.normal(256, 40), k.ids(5, 256), k.mlp(40, 20 * 5), k.parameter(640, 5)

    def loss() -> Tensor:
        left = k.F.sigmoid(split(x)).reshape([256, 20, 5, 1])
        reach = k.p.concat([left[:, :, 0], 1 - left[:, :, 0]], 2)
        for level in range(1, 5):
            sides = [reach * left[:, :, level], reach * (1 - left[:, :, level])]
            reach = k.p.stack(sides, 3).flatten(2)
        return k.F.cross_entropy(reach.flatten(1) @ leaves, y)

    return loss


def triplet_mining(k: Kit) -> Loss:
    x, labels, embed = k.normal(256, 128), k.ids(20, 256), k.mlp(128, 128, 32)

    def loss() -> Tensor:
        z = k.F.normalize(embed(x))
        distances, same = 2 - 2 * z @ z.T, labels.unsqueeze(1) == labels
        farthest = k.p.amax(k.p.where(same, distances, distances * 0), 1)
        nearest = k.p.amin(k.p.where(same, distances + 9, distances), 1)
        return k.F.relu(farthest - nearest + 0.2).mean()

    return loss


def link_prediction(k: Kit) -> Loss:
    heads, relations, tails = k.ids(15_000, 256, 1), k.ids(200, 256, 1), k.ids(15_000, 256, 33)
    entity, relation = k.layer("Embedding", 15_000, 50), k.layer("Embedding", 200, 50)

    def loss() -> Tensor:
        distances = (entity(heads) + relation(relations) - entity(tails)).abs().sum(2)
        return k.F.softplus(distances[:, :1] - distances[:, 1:]).mean()

    return loss


def spline_network(k: Kit) -> Loss:
    x, y, knots = (
        k.normal(512, 8),
        k.normal(512, 1),
        k.data(np.linspace(-2, 2, 12, dtype="float32")),
    )
    layers = k.mlp(8 * 12, 16), k.mlp(16 * 12, 1)

    def loss() -> Tensor:
        h = x
        for layer in layers:
            h = layer((k.F.relu(1 - (h.unsqueeze(2) - knots).abs()) ** 3).flatten(1))
        return k.F.mse_loss(h, y)

    return loss


MODELS = [
    coupling_flow,
    optimal_transport,
    capsules,
    vector_quantiser,
    survival_model,
    heat_equation,
    soft_forest,
    triplet_mining,
    link_prediction,
    spline_network,
]
