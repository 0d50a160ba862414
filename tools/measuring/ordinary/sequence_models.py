"""Models of text, audio and time series. Each makes its data and layers, and returns its loss."""

import numpy as np

from measuring.ordinary.model_kit import Kit, Loss, Tensor


def text_cnn(k: Kit) -> Loss:
    x, y, embed = k.ids(5000, 32, 60), k.ids(2, 32), k.layer("Embedding", 5000, 128)
    filters, head = [k.layer("Conv2D", 1, 100, (n, 128)) for n in (3, 4, 5)], k.mlp(300, 2)

    def loss() -> Tensor:
        h = embed(x).unsqueeze(1)
        pooled = [k.p.amax(k.F.relu(conv(h)).squeeze(3), 2) for conv in filters]
        return k.F.cross_entropy(head(k.p.concat(pooled, 1)), y)

    return loss


def fast_text(k: Kit) -> Loss:
    x, y = k.ids(30_000, 128, 80), k.ids(5, 128)
    embed, head = k.layer("Embedding", 30_000, 64), k.mlp(64, 5)
    return lambda: k.F.cross_entropy(head(embed(x).mean(1)), y)


def skip_gram(k: Kit) -> Loss:
    centre, context, y = k.ids(10_000, 512), k.ids(10_000, 512, 10), k.bits(512, 10)
    words, contexts = (k.layer("Embedding", 10_000, 100) for _ in range(2))

    def loss() -> Tensor:
        scores = (contexts(context) @ words(centre).unsqueeze(2)).squeeze(2)
        return k.F.binary_cross_entropy_with_logits(scores, y)

    return loss


def bilstm_crf(k: Kit) -> Loss:
    x, y, embed = k.ids(3000, 16, 30), k.ids(12, 16, 30), k.layer("Embedding", 3000, 64)
    lstm, emit = k.layer("LSTM", 64, 64, direction="bidirect"), k.mlp(128, 12)
    moves = k.parameter(12, 12)

    def loss() -> Tensor:
        scores = emit(lstm(embed(x))[0])
        alpha = scores[:, 0]
        for t in range(1, 30):
            alpha = k.p.logsumexp(alpha.unsqueeze(2) + moves, 1) + scores[:, t]
        gold = k.take(scores, y.unsqueeze(2), 2).sum() + moves[y[:, :-1], y[:, 1:]].sum()
        return (k.p.logsumexp(alpha, 1).sum() - gold) / 16

    return loss


def handwritten_bert(k: Kit) -> Loss:
    x, y, hidden = k.ids(4000, 16, 64), k.ids(2, 16), k.bits(16, 1, 1, 64)
    embed, head = k.layer("Embedding", 4000, 128), k.mlp(128, 2)
    sizes = [(128, 128)] * 4 + [(128, 512), (512, 128)]
    blocks = [[k.layer("Linear", *size) for size in sizes] for _ in range(2)]
    gain = k.parameter(128)

    def norm(h: Tensor) -> Tensor:
        centred = h - h.mean(-1, keepdim=True)
        return (1 + gain) * centred / k.p.sqrt((centred**2).mean(-1, keepdim=True) + 1e-12)

    def loss() -> Tensor:
        h = embed(x)
        for *heads, out, up, down in blocks:
            q, key, v = (k.permute(f(h).reshape([16, 64, 4, 32]), 0, 2, 1, 3) for f in heads)
            mixed = k.F.softmax(q @ key.mT / 32**0.5 - 1e4 * hidden, -1) @ v
            h = norm(h + out(k.permute(mixed, 0, 2, 1, 3).reshape([16, 64, 128])))
            wide = up(h)
            h = norm(h + down(wide * 0.5 * (1 + k.p.erf(wide / 2**0.5))))
        return k.F.cross_entropy(head(h[:, 0]), y)

    return loss


def mixture_of_experts(k: Kit) -> Loss:
    x, y, gate = k.normal(512, 64), k.ids(10, 512), k.mlp(64, 8)
    up, down = k.parameter(8, 64, 96), k.parameter(8, 96, 10)

    def loss() -> Tensor:
        scores, chosen = k.p.topk(gate(x), 2)
        outputs = k.permute(k.F.gelu(x @ up) @ down, 1, 0, 2)
        taken = k.take(outputs, chosen.unsqueeze(2).expand([512, 2, 10]), 1)
        return k.F.cross_entropy((taken * k.F.softmax(scores, 1).unsqueeze(2)).sum(1), y)

    return loss


def wavenet(k: Kit) -> Loss:
    x, y, first = k.normal(4, 1, 2000), k.ids(64, 4 * 2000), k.layer("Conv1D", 1, 32, 1)
    layers = [
        (2**i, k.layer("Conv1D", 32, 64, 2, dilation=2**i), k.layer("Conv1D", 32, 32, 1))
        for i in range(6)
    ]
    head = k.layer("Conv1D", 32, 64, 1)

    def loss() -> Tensor:
        h = first(x)
        for reach, conv, mix in layers:
            both = conv(k.F.pad(h, [reach, 0]))
            h = h + mix(k.p.tanh(both[:, :32]) * k.F.sigmoid(both[:, 32:]))
        return k.F.cross_entropy(head(k.F.relu(h)).mT.reshape([-1, 64]), y)

    return loss


def keyword_spotter(k: Kit) -> Loss:
    x, y, bank = k.normal(16, 1, 16000), k.ids(12, 16), k.layer("Conv1D", 1, 80, 400, 160)
    gru, head = k.layer("GRU", 80, 96), k.mlp(96, 12)
    return lambda: k.F.cross_entropy(head(gru(k.p.log(bank(x) ** 2 + 0.1).mT)[0][:, -1]), y)


def source_separator(k: Kit) -> Loss:
    x, y = k.normal(4, 1, 8000), k.normal(4, 1, 8000)
    encode, decode = k.layer("Conv1D", 1, 64, 16, 8), k.layer("Conv1DTranspose", 64, 1, 16, 8)
    blocks = [
        (
            k.layer("Conv1D", 64, 64, 3, 1, 2**i, 2**i, 64),
            k.layer("GroupNorm", 1, 64),
            k.layer("Conv1D", 64, 64, 1),
        )
        for i in range(4)
    ]

    def loss() -> Tensor:
        h = code = k.F.relu(encode(x))
        for depthwise, norm, mix in blocks:
            h = h + mix(k.F.leaky_relu(norm(depthwise(h)), 0.2))
        return k.F.l1_loss(decode(code * k.F.sigmoid(h)), y)

    return loss


def conformer(k: Kit) -> Loss:
    x, y = k.normal(8, 100, 96), k.normal(8, 100, 96)
    norms, feed = [k.layer("LayerNorm", 96) for _ in range(3)], k.mlp(96, 384, 96)
    qkv, gates = k.mlp(96, 288), k.layer("Conv1D", 96, 192, 1)
    depthwise, batch_norm = k.layer("Conv1D", 96, 96, 15, 1, 7, 1, 96), k.layer("BatchNorm1D", 96)

    def loss() -> Tensor:
        h = x + 0.5 * feed(norms[0](x))
        heads = qkv(norms[1](h)).reshape([8, 100, 3, 4, 24])
        h = h + k.attention(*(heads[:, :, i] for i in range(3))).reshape([8, 100, 96])
        local = batch_norm(depthwise(k.F.glu(gates(norms[2](h).mT), 1)))
        return k.F.mse_loss(h + k.F.silu(local).mT, y)

    return loss


def quantile_forecaster(k: Kit) -> Loss:
    x, y, head = k.normal(64, 96, 7), k.normal(64, 24, 7, 1), k.mlp(96, 128, 24 * 3)
    levels = k.data(np.array([0.1, 0.5, 0.9], "float32"))

    def loss() -> Tensor:
        mean, spread = x.mean(1, keepdim=True), x.std(1, keepdim=True)
        steps = head(((x - mean) / spread).mT).reshape([64, 7, 24, 3])
        error = y - k.permute(k.p.cumsum(steps, 2), 0, 2, 1, 3)
        return k.p.maximum(levels * error, (levels - 1) * error).mean()

    return loss


MODELS = [
    text_cnn,
    fast_text,
    skip_gram,
    bilstm_crf,
    handwritten_bert,
    mixture_of_experts,
    wavenet,
    keyword_spotter,
    source_separator,
    conformer,
    quantile_forecaster,
]
