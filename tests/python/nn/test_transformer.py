"""Attention and the transformer layers, against NumPy."""

import numpy as np
import pytest

import oarlock as paddle
from oarlock import nn, static
from support import Runner, assert_close, noise, variable

run = Runner()


def start(layer):
    """With biases and scales that are not 0 and 1."""
    run.startup()
    for seed, parameter in enumerate(layer.parameters()):
        parameter.set_value(noise(*parameter.shape, seed=seed) / 2)


def linear(layer, x):
    return x @ layer.weight.get_value() + layer.bias.get_value()


def norm(layer, x):
    unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return unit * layer.weight.get_value() + layer.bias.get_value()


def attend(layer, query, key, value, mask=0):
    q, k, v = (
        linear(projection, x).reshape([*x.shape[:2], layer.num_heads, -1])
        for projection, x in [(layer.q_proj, query), (layer.k_proj, key), (layer.v_proj, value)]
    )
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1]) + mask)
    weights /= weights.sum(-1, keepdims=True)
    mixed = np.einsum("bhqk,bkhd->bqhd", weights, v)
    return linear(layer.out_proj, mixed.reshape(query.shape)), weights


def stack(layers, x, memory=None, mask=0):
    for block in layers.layers:
        branches = [
            lambda x, b=block: attend(b.self_attn, x, x, x, mask)[0],
            lambda x, b=block: attend(b.cross_attn, x, memory, memory)[0],
            lambda x, b=block: linear(b.linear2, np.maximum(linear(b.linear1, x), 0)),
        ]
        for number, branch in enumerate(branches[:: 2 if memory is None else 1], 1):
            own = getattr(block, f"norm{number}")
            x = x + branch(norm(own, x)) if block.normalize_before else norm(own, x + branch(x))
    return norm(layers.norm, x)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
def test_attention_with_a_mask(need_weights, dtype):
    layer = nn.MultiHeadAttention(8, 2, kdim=3, vdim=5, need_weights=need_weights)
    feed = {"q": noise(2, 3, 8), "k": noise(2, 4, 3), "v": noise(2, 4, 5)}
    inputs = [variable(name, [-1, -1, x.shape[2]]) for name, x in feed.items()]
    outputs = layer(*inputs, static.data("mask", [-1, 1, 1, -1], dtype))
    start(layer)
    seen = np.array([[1, 1, 0, 1], [0, 1, 0, 0]]).reshape(2, 1, 1, 4)
    added = np.where(seen, 0, -np.inf)
    mask = (added if dtype == "float32" else seen).astype(dtype)
    found = run(outputs if need_weights else [outputs], mask=mask, **feed)
    assert_close(found, attend(layer, *feed.values(), added)[: 1 + need_weights])


@pytest.mark.parametrize("normalize_before", [False, True])
def test_transformer_whole_and_token_by_token(normalize_before):
    model = nn.Transformer(8, 2, 2, 2, 12, normalize_before=normalize_before).eval()
    src, tgt = variable("src", [-1, -1, 8]), variable("tgt", [-1, 3, 8])
    whole = model(src, tgt, tgt_mask=model.generate_square_subsequent_mask(3))
    memory, tokens = model.encoder(src), []
    cache = model.decoder.gen_cache(memory)
    for t in range(3):
        token, cache = model.decoder(tgt[:, t : t + 1], memory, cache=cache)
        tokens.append(token)
    start(model)
    feed = {"src": noise(2, 4, 8), "tgt": noise(2, 3, 8)}
    causal = np.triu(np.full([3, 3], -np.inf), 1)
    expected = stack(model.decoder, feed["tgt"], stack(model.encoder, feed["src"]), causal)
    assert_close(run([whole, paddle.concat(tokens, 1)], **feed), [expected] * 2, 1e-4)


def test_an_encoder_has_blocks_of_its_own_and_learns():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2)
    assert len(encoder.parameters()) == 32
    assert encoder.layers[1].linear2.weight.name == "linear_11.w_0"
    x = variable("x", [-1, -1, 8])
    loss = (encoder(x) + x).square().mean()
    paddle.optimizer.Adam(0.02).minimize(loss)
    run.startup()
    losses = [run([loss], x=noise(4, 5, 8))[0] for _ in range(60)]
    assert losses[-1] < losses[0] / 3
