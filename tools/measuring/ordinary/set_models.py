"""Recommenders, graphs, point clouds and statistics. Each makes its data and layers, and returns
its loss.
"""

import numpy as np

from measuring.ordinary.model_kit import Kit, Loss, Tensor


def matrix_factorisation(k: Kit) -> Loss:
    users, items, y = k.ids(6000, 1024), k.ids(4000, 1024), k.normal(1024)
    tastes, traits = k.layer("Embedding", 6000, 32), k.layer("Embedding", 4000, 32)
    return lambda: k.F.mse_loss((tastes(users) * traits(items)).sum(1), y)


def deep_fm(k: Kit) -> Loss:
    x, y, deep = k.ids(50_000, 512, 26), k.bits(512, 1), k.mlp(26 * 10, 128, 64, 1)
    linear, embed = k.layer("Embedding", 50_000, 1), k.layer("Embedding", 50_000, 10)

    def loss() -> Tensor:
        h = embed(x)
        pairs = (h.sum(1) ** 2 - (h**2).sum(1)).sum(1, keepdim=True) / 2
        return k.F.binary_cross_entropy_with_logits(
            linear(x).sum(1) + pairs + deep(h.flatten(1)), y
        )

    return loss


def two_towers(k: Kit) -> Loss:
    history, items, y = k.ids(8000, 256, 30), k.ids(8000, 256), k.data(np.arange(256))
    embed, attend, tower = k.layer("Embedding", 8000, 48), k.mlp(48, 32, 1), k.mlp(48, 128, 48)

    def loss() -> Tensor:
        past = embed(history)
        user = tower((k.F.softmax(attend(past), 1) * past).sum(1))
        return k.F.cross_entropy(k.F.normalize(user) @ k.F.normalize(embed(items)).T * 10, y)

    return loss


def graph_convolution(k: Kit) -> Loss:
    x, y, weights = k.normal(2700, 500), k.ids(7, 2700), k.normal(13_000, 1)
    sources, targets = k.ids(2700, 13_000), k.ids(2700, 13_000)
    first, second = k.mlp(500, 16), k.mlp(16, 7)

    def spread(h: Tensor) -> Tensor:
        return k.segment_sum(h[sources] * weights, targets, 2700)

    return lambda: k.F.cross_entropy(spread(second(k.F.relu(spread(first(x))))), y)


def graph_attention(k: Kit) -> Loss:
    x, y = k.normal(2000, 64), k.ids(7, 2000)
    sources, targets = k.ids(2000, 16_000), k.ids(2000, 16_000)
    project, head, left, right = k.mlp(64, 64), k.mlp(64, 7), k.parameter(8, 8), k.parameter(8, 8)

    def loss() -> Tensor:
        h = project(x).reshape([2000, 8, 8])
        scores = (h * left).sum(2)[sources] + (h * right).sum(2)[targets]
        weights = k.p.exp(k.F.leaky_relu(scores, 0.2))
        weights = weights / k.segment_sum(weights, targets, 2000)[targets]
        mixed = k.segment_sum(h[sources] * weights.unsqueeze(2), targets, 2000)
        return k.F.cross_entropy(head(k.F.elu(mixed.flatten(1))), y)

    return loss


def molecule_network(k: Kit) -> Loss:
    positions, kinds, y = k.normal(600, 3), k.ids(10, 600), k.normal(32, 1)
    sources, targets, molecules = k.ids(600, 6000), k.ids(600, 6000), k.ids(32, 600)
    centres = k.data(np.linspace(0, 5, 25, dtype="float32"))
    embed, filters, head = k.layer("Embedding", 10, 64), k.mlp(25, 64, 64), k.mlp(64, 32, 1)

    def loss() -> Tensor:
        squares = ((positions[sources] - positions[targets]) ** 2).sum(1, keepdim=True)
        edges = filters(k.p.exp(-4 * (k.p.sqrt(squares) - centres) ** 2))
        h = embed(kinds)
        for _ in range(2):
            h = h + k.F.softplus(k.segment_sum(h[sources] * edges, targets, 600)) / 8
        return k.F.mse_loss(k.segment_sum(head(h), molecules, 32), y)

    return loss


def point_net(k: Kit) -> Loss:
    x, y, head = k.normal(16, 3, 512), k.ids(40, 16), k.mlp(256, 128, 40)
    layers = [
        (k.layer("Conv1D", a, b, 1), k.layer("BatchNorm1D", b))
        for a, b in ((3, 64), (64, 128), (128, 256))
    ]

    def loss() -> Tensor:
        h = x
        for conv, norm in layers:
            h = k.F.relu(norm(conv(h)))
        return k.F.cross_entropy(head(k.p.amax(h, 2)), y)

    return loss


def edge_convolution(k: Kit) -> Loss:
    x, y, starts = k.normal(8, 256, 3), k.ids(10, 8), k.data(np.arange(8).reshape(8, 1, 1) * 256)
    edge, head = k.mlp(6, 32, 64), k.mlp(64, 10)

    def loss() -> Tensor:
        distances = ((x.unsqueeze(2) - x.unsqueeze(1)) ** 2).sum(3)
        near = x.reshape([-1, 3])[k.p.topk(-distances, 16)[1] + starts]
        centre = x.unsqueeze(2).expand([8, 256, 16, 3])
        h = k.p.amax(edge(k.p.concat([near - centre, centre], 3)), 2)
        return k.F.cross_entropy(head(h.mean(1)), y)

    return loss


def radiance_field(k: Kit) -> Loss:
    points, y = k.normal(128, 48, 3, 1), k.normal(128, 3)
    octaves, field = k.data(2 ** np.arange(6, dtype="float32")), k.mlp(36, 64, 64, 4)

    def loss() -> Tensor:
        angles = (points * octaves).flatten(2)
        out = field(k.p.concat([k.p.sin(angles), k.p.cos(angles)], 2))
        clear = k.p.exp(-0.1 * k.F.softplus(out[:, :, :1]))
        weights = (1 - clear) * k.p.cumprod(clear, 1)
        return k.F.mse_loss((weights * k.F.sigmoid(out[:, :, 1:])).sum(1), y)

    return loss


def gaussian_process(k: Kit) -> Loss:
    x, y, eye = k.normal(400, 5), k.normal(400, 1), k.data(np.eye(400, dtype="float32"))
    scales, noise = k.parameter(5), k.parameter(1)

    def loss() -> Tensor:
        z = x * k.p.exp(scales)
        kernel = k.p.exp(-0.5 * ((z.unsqueeze(1) - z) ** 2).sum(2)) + eye * k.p.exp(noise)
        factor = k.p.linalg.cholesky(kernel)
        return (k.solve_lower(factor, y) ** 2).sum() / 2 + k.p.log(k.p.diagonal(factor)).sum()

    return loss


def gaussian_mixture(k: Kit) -> Loss:
    x, eye = k.normal(2000, 1, 6), k.data(np.eye(6, dtype="float32"))
    means, roots, shares = k.parameter(10, 6), k.parameter(10, 6, 6), k.parameter(10)

    def loss() -> Tensor:
        factors = k.p.linalg.cholesky(roots @ roots.mT + eye)
        squares = (k.solve_lower(factors, k.permute(x - means, 1, 2, 0)) ** 2).sum(1)
        volumes = k.p.log(k.p.diagonal(factors, 0, 1, 2)).sum(1)
        return -k.p.logsumexp(k.F.log_softmax(shares, 0) - volumes - squares.T / 2, 1).mean()

    return loss


def sliced_wasserstein(k: Kit) -> Loss:
    noise, real, directions = k.normal(1024, 16), k.normal(1024, 8), k.normal(8, 64)
    generate = k.mlp(16, 64, 8)

    def ordered(points: Tensor) -> Tensor:
        shadows = (points @ directions).T
        return k.take(shadows, k.p.argsort(shadows), 1)

    return lambda: k.F.mse_loss(ordered(generate(noise)), ordered(real))


def policy_gradient(k: Kit) -> Loss:
    x, actions, advantage, old = (
        k.normal(256, 17),
        k.ids(6, 256, 1),
        k.normal(256, 1),
        k.normal(256, 1),
    )
    policy, value = k.mlp(17, 64, 64, 6), k.mlp(17, 64, 64, 1)

    def loss() -> Tensor:
        logs = k.F.log_softmax(policy(x), 1)
        ratio = k.p.exp(k.take(logs, actions, 1) - old)
        gain = k.p.minimum(ratio * advantage, k.p.clip(ratio, 0.8, 1.2) * advantage)
        return k.F.mse_loss(value(x), advantage) - gain.mean() + (k.p.exp(logs) * logs).mean()

    return loss


MODELS = [
    matrix_factorisation,
    deep_fm,
    two_towers,
    graph_convolution,
    graph_attention,
    molecule_network,
    point_net,
    edge_convolution,
    radiance_field,
    gaussian_process,
    gaussian_mixture,
    sliced_wasserstein,
    policy_gradient,
]
