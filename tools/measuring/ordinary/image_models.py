"""Models of images and volumes. Each makes its data and layers, and returns its loss."""

from collections.abc import Callable

from measuring.ordinary.model_kit import Kit, Loss, Tensor


def _unit(k: Kit, *arguments: int) -> Callable[[Tensor], Tensor]:
    conv, norm = k.layer("Conv2D", *arguments), k.layer("BatchNorm2D", arguments[1])
    return lambda x: k.F.relu(norm(conv(x)))


def _dice(k: Kit, logits: Tensor, y: Tensor) -> Tensor:
    shares = k.F.softmax(logits, 1)
    return 1 - 2 * (shares * y).sum() / (shares.sum() + y.sum())


def lenet(k: Kit) -> Loss:
    x, y, head = k.normal(64, 1, 28, 28), k.ids(10, 64), k.mlp(256, 120, 84, 10)
    convs = k.layer("Conv2D", 1, 6, 5), k.layer("Conv2D", 6, 16, 5)

    def loss() -> Tensor:
        h = x
        for conv in convs:
            h = k.F.avg_pool2d(k.p.tanh(conv(h)), 2)
        return k.F.cross_entropy(head(h.flatten(1)), y)

    return loss


def unet(k: Kit) -> Loss:
    x, y = k.normal(4, 3, 64, 64), k.bits(4, 3, 64, 64)
    top, middle, bottom = (_unit(k, a, b, 3, 1, 1) for a, b in ((3, 16), (16, 32), (32, 64)))
    rise, join = k.layer("Conv2DTranspose", 64, 32, 2, 2), _unit(k, 64, 16, 3, 1, 1)
    head = k.layer("Conv2D", 32, 3, 3, 1, 1)

    def loss() -> Tensor:
        a = top(x)
        b = middle(k.F.max_pool2d(a, 2))
        h = join(k.p.concat([b, rise(bottom(k.F.max_pool2d(b, 2)))], 1))
        h = k.F.interpolate(h, scale_factor=2, mode="bilinear")
        return _dice(k, head(k.p.concat([a, h], 1)), y)

    return loss


def volume_segmenter(k: Kit) -> Loss:
    x, y = k.normal(2, 1, 16, 32, 32), k.bits(2, 2, 8, 16, 16)
    first, second = k.layer("Conv3D", 1, 16, 3, 1, 1), k.layer("Conv3D", 16, 32, 3, 1, 1)
    head = k.layer("Conv3D", 32, 2, 1)
    return lambda: _dice(k, head(k.F.relu(second(k.F.max_pool3d(k.F.relu(first(x)), 2)))), y)


def mobile_block(k: Kit) -> Loss:
    x, y, stem = k.normal(16, 3, 64, 64), k.ids(10, 16), _unit(k, 3, 16, 3, 2, 1)
    widen, depthwise = _unit(k, 16, 96, 1), _unit(k, 96, 96, 5, 2, 2, 1, 96)
    excite, narrow, head = k.mlp(96, 24, 96), _unit(k, 96, 40, 1), k.mlp(40, 10)

    def loss() -> Tensor:
        h = depthwise(widen(stem(x)))
        h = narrow(h * k.F.sigmoid(excite(h.mean([2, 3])))[:, :, None, None])
        return k.F.cross_entropy(head(k.F.adaptive_avg_pool2d(h, 1).flatten(1)), y)

    return loss


def style_network(k: Kit) -> Loss:
    x, style = k.normal(2, 3, 64, 64), k.normal(32, 32)
    convs = [k.layer("Conv2D", a, b, 3) for a, b in ((3, 32), (32, 32), (32, 3))]

    def loss() -> Tensor:
        h = x
        for conv in convs[:2]:
            h = k.F.relu(k.F.instance_norm(conv(k.F.pad(h, [1] * 4, "reflect"))))
        picture, features = convs[2](k.F.pad(h, [1] * 4, "reflect")), h.flatten(2)
        roughness = (picture[:, :, 1:] - picture[:, :, :-1]).abs().mean()
        return ((features @ features.mT / 4096 - style) ** 2).mean() + roughness

    return loss


def diffusion_block(k: Kit) -> Loss:
    x, noise, time = k.normal(16, 3, 32, 32), k.normal(16, 3, 32, 32), k.normal(16, 32)
    first, last, embed = (
        k.layer("Conv2D", 3, 32, 3, 1, 1),
        k.layer("Conv2D", 32, 3, 3, 1, 1),
        k.mlp(32, 32),
    )
    blocks = [(k.layer("GroupNorm", 8, 32), k.layer("Conv2D", 32, 32, 3, 1, 1)) for _ in range(2)]

    def loss() -> Tensor:
        h = first(x + noise)
        for norm, conv in blocks:
            h = h + conv(k.F.silu(norm(h + embed(time)[:, :, None, None])))
        return k.F.mse_loss(last(h), noise)

    return loss


def image_vae(k: Kit) -> Loss:
    x, noise = k.bits(64, 1, 28, 28), k.normal(64, 16)
    down = k.layer("Conv2D", 1, 32, 4, 2, 1), k.layer("Conv2D", 32, 64, 4, 2, 1)
    up = k.layer("Conv2DTranspose", 64, 32, 4, 2, 1), k.layer("Conv2DTranspose", 32, 1, 4, 2, 1)
    encode, decode = k.mlp(3136, 32), k.mlp(16, 3136)

    def loss() -> Tensor:
        code = encode(k.F.relu(down[1](k.F.relu(down[0](x)))).flatten(1))
        mean, log_variance = code[:, :16], code[:, 16:]
        h = decode(mean + noise * k.p.exp(log_variance / 2)).reshape([64, 64, 7, 7])
        divergence = (mean**2 + k.p.exp(log_variance) - log_variance).mean()
        return k.F.binary_cross_entropy_with_logits(up[1](k.F.relu(up[0](h))), x) + divergence

    return loss


def shifted_windows(k: Kit) -> Loss:
    x, y, patches = k.normal(8, 3, 64, 64), k.ids(10, 8), k.layer("Conv2D", 3, 64, 4, 4)
    blocks = [(k.layer("LayerNorm", 64), k.mlp(64, 192), k.mlp(64, 128, 64)) for _ in range(2)]
    head = k.mlp(64, 10)

    def loss() -> Tensor:
        h = k.permute(patches(x), 0, 2, 3, 1)
        for norm, qkv, feed in blocks:
            h = k.p.roll(h, [4, 4], [1, 2])
            windows = k.permute(norm(h).reshape([8, 2, 8, 2, 8, 64]), 0, 1, 3, 2, 4, 5)
            heads = qkv(windows).reshape([32, 64, 3, 2, 32])
            mixed = k.attention(*(heads[:, :, i] for i in range(3))).reshape([8, 2, 2, 8, 8, 64])
            h = h + feed(k.permute(mixed, 0, 1, 3, 2, 4, 5).reshape([8, 16, 16, 64]))
        return k.F.cross_entropy(head(h.mean([1, 2])), y)

    return loss


def mlp_mixer(k: Kit) -> Loss:
    x, y, head = k.normal(32, 49, 96), k.ids(10, 32), k.mlp(96, 10)
    blocks = [(k.layer("LayerNorm", 96), k.mlp(49, 64, 49), k.mlp(96, 192, 96)) for _ in range(2)]

    def loss() -> Tensor:
        h = x
        for norm, across, within in blocks:
            h = h + across(norm(h).mT).mT
            h = h + within(norm(h))
        return k.F.cross_entropy(head(h.mean(1)), y)

    return loss


MODELS = [
    lenet,
    unet,
    volume_segmenter,
    mobile_block,
    style_network,
    diffusion_block,
    image_vae,
    shifted_windows,
    mlp_mixer,
]
