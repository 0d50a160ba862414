"""Calls that are written once, for Paddle and for Oarlock.

As a script, it makes them in Paddle, and pickles the results to the given path.
"""

import itertools
import pickle
import sys
from pathlib import Path

import numpy as np

_rng = np.random.default_rng(0)


def noise(*shape, low=-2, high=2):
    return _rng.uniform(low, high, shape).astype("float32")


def weights_for(y):
    """The loss is the sum of a result times these."""
    return np.cos(np.arange(y.size, dtype="float32")).reshape(y.shape)


X, Y, Z = noise(4, 5), noise(4, 5), noise(4, 5)
SHARES, COUNTS = noise(4, 5, low=0.05, high=0.95), noise(4, 5, low=0, high=5)
SIGNS, BITS, CLASSES = np.sign(noise(4, 5)), (X > Z).astype("float32"), np.array([1, 4, 1, 0])
LISTS = np.array([[3, 0, -1, 2, -1], [-1, 1, 1, 1, 1], [0, 1, 2, 3, 4], [2, 2, 4, -1, 0]])
PATHS = np.array([[0, 1, -1], [0, 2, 4], [0, 1, 3], [0, -1, -1]])
LINES, IMAGES, VOLUMES = noise(2, 4, 7), noise(4, 8, 4, 8), noise(2, 2, 4, 4, 6)
SEQUENCES = noise(2, 3, 4)
GRIDS = {2: noise(4, 3, 5, 2, low=-3, high=3), 3: noise(2, 3, 2, 5, 3, low=-3, high=3)}
HALFWAY = np.tile(np.arange(-9, 10, dtype="float32").reshape(1, 1, 19, 1) / 8, (4, 1, 1, 2))

# A name, the arrays to call it on, and its other arguments. A name in capitals is a layer.
CALLS = [
    *(
        ("grid_sample", [x, GRIDS[x.ndim - 2]], mode, padding, corners)
        for x, mode, padding, corners in itertools.product(
            (IMAGES, VOLUMES),
            ("bilinear", "nearest"),
            ("zeros", "border", "reflection"),
            (True, False),
        )
    ),
    ("grid_sample", [IMAGES, HALFWAY], "nearest", "zeros", False),
    *(("affine_grid", [noise(2, 2, 3)], [2, 1, 3, 4], corners) for corners in (True, False)),
    *(("affine_grid", [noise(2, 3, 4)], [2, 1, 3, 4, 2], corners) for corners in (True, False)),
    *(
        (name, [IMAGES], 2, order)
        for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle")
        for order in ("NCHW", "NHWC")
    ),
    ("unfold", [IMAGES], [2, 3], [2, 1], [1, 0, 2, 3], [1, 2]),
    ("Unfold", [IMAGES], 2, 2, [1, 2], 1),
    ("fold", [noise(2, 8, 12)], [4, 5], 2),
    ("Fold", [noise(2, 12, 6)], [4, 5], [2, 3], 1, [1, 0], 2),
    ("temporal_shift", [IMAGES], 2),
    ("temporal_shift", [IMAGES], 4, 0.2, None, "NHWC"),
    ("unpooled", [LINES], 1, 2, None, [2, 4, 7]),
    ("unpooled", [IMAGES], 2, 2, None, None),
    ("unpooled", [IMAGES], 2, 3, 1, None),
    ("unpooled", [VOLUMES], 3, [2, 1, 3], None, None),
    ("LPPool1D", [LINES], 2, 2, None, 0, True),
    ("LPPool2D", [abs(IMAGES)], 3, 3, 2, 1),
    ("LPPool2D", [IMAGES], 2, 3, [2, 3], 0, True, "NHWC"),
    ("UpsamplingNearest2D", [IMAGES], None, 2),
    ("UpsamplingBilinear2D", [IMAGES], [5, 11]),
    *(
        ("interpolate", [noise(1, 1, *sizes)], None, scale, mode)
        for mode in ("nearest", "bilinear", "bicubic")
        for sizes, scale in [
            ((100, 10), [0.29, 0.7]),
            ((90, 49), [0.7, 0.1]),
            ((5, 6), 1.1),
            ((5, 6), [1.3, 1.1]),
        ]
    ),
    *(
        (f"{kind}Pad{x.ndim - 2}D", [x], [1, 2, 0, 1, 2, 1][: 2 * x.ndim - 4], *value)
        for kind, *value in [
            ("",),
            ("Zero",),
            ("Constant", 3.0),
            ("Reflection",),
            ("Replication",),
            ("Circular",),
        ]
        for x in (LINES, IMAGES, VOLUMES)
    ),
    ("zeropad2d", [IMAGES], [1, 0, 2, 3], "NHWC"),
    ("LocalResponseNorm", [IMAGES], 4, 0.5),
    ("LocalResponseNorm", [LINES], 3, 0.5, 0.6, 2.0, "NLC"),
    ("SpectralNorm", [noise(3, 4, 2)], [3, 4, 2], 1, 2),
    ("Maxout", [IMAGES], 2),
    ("Maxout", [np.round(IMAGES)], 4, -1),
    ("Softmax2D", [IMAGES]),
    *((name, [X]) for name in ("CELU", "SELU", "Silu", "SiLU", "LogSigmoid", "Tanhshrink")),
    *((name, [X]) for name in ("Hardshrink", "Hardsigmoid", "Hardtanh", "Softshrink")),
    ("ThresholdedReLU", [X]),
    ("GLU", [IMAGES]),
    ("CosineSimilarity", [X, Y]),
    ("Dropout3D", [VOLUMES]),
    ("dropout1d", [LINES], 0.5, False),
    *((name, [X, SHARES]) for name in ("KLDivLoss", "SmoothL1Loss", "HuberLoss")),
    ("NLLLoss", [X, CLASSES]),
    ("AvgPool1D", [LINES], 3, 2),
    ("MaxPool3D", [VOLUMES], 2),
    ("Pad1D", [LINES], [1, 2], "reflect"),
    *(
        (f"{kind}{rank}D", [x], *arguments)
        for rank, x in enumerate((LINES, IMAGES, VOLUMES), 1)
        for kind, *arguments in [
            ("AdaptiveAvgPool", 3),
            ("AdaptiveMaxPool", 3),
            ("ConstantPad", [1, 2] * rank, 0.5),
            *((f"{mode}Pad", [1, 2] * rank) for mode in ("Circular", "Reflection", "Replication")),
            ("ZeroPad", [2, 1] * rank),
        ]
    ),
    *(("FractionalMaxPool2D", [IMAGES], [3, 5], None, u) for u in (0.1, 0.5, 0.9)),
    *(("fractional_max_pool2d", [IMAGES], [2, 4], [2, 3], u) for u in (0.2, 0.8)),
    ("FractionalMaxPool3D", [VOLUMES], 3, None, 0.3),
    ("fractional_mask", [IMAGES], [3, 5], None, 0.7, True),
    ("HSigmoidLoss", [X, CLASSES], 5, 6),
    ("HSigmoidLoss", [X, CLASSES, PATHS, (PATHS > 1).astype("int64")], 5, 5, None, None, True),
    ("TransformerDecoderLayer", [SEQUENCES, SEQUENCES[:, :2]], 4, 2, 6),
    ("decoder_stack", [SEQUENCES, SEQUENCES[:, :2]]),
    ("both_ways", [SEQUENCES]),
    ("RReLU", [X], 0.1, 0.5),
    ("AlphaDropout", [X]),
    ("FeatureAlphaDropout", [LINES]),
    ("swiglu", [X, Y]),
    ("swiglu", [IMAGES]),
    ("logsigmoid", [X]),
    *((f"{name}_", [X]) for name in ("elu", "hardtanh", "relu", "softmax", "tanh")),
    *((f"{name}_", [X], 0.3) for name in ("leaky_relu", "thresholded_relu")),
    ("Bilinear", [X, noise(4, 3)], 5, 3, 2),
    ("PairwiseDistance", [X, Y]),
    ("PairwiseDistance", [X, Y], 1, 0.1, True),
    ("Unflatten", [IMAGES], 1, [2, -1]),
    ("log_loss", [SHARES[:, :1], BITS[:, :1]]),
    ("sigmoid_focal_loss", [X, BITS]),
    ("sigmoid_focal_loss", [X, BITS, np.float32([3])], 0.4, 1.5, "none"),
    ("dice_loss", [abs(SEQUENCES), np.array([[[0], [3], [1]], [[2], [2], [0]]])]),
    ("npair_loss", [X, Y, CLASSES], 0.1),
    ("PoissonNLLLoss", [X, COUNTS]),
    ("PoissonNLLLoss", [SHARES, COUNTS], False, True, 0.01, "none"),
    ("GaussianNLLLoss", [X, Y, SHARES], True, 0.3, "none"),
    ("GaussianNLLLoss", [X, Y, SHARES[:, 0]]),
    ("MarginRankingLoss", [X, Y, SIGNS], 0.3, "none"),
    ("HingeEmbeddingLoss", [X, SIGNS], 0.5, "sum"),
    ("CosineEmbeddingLoss", [X, Y, np.array([1, -1, -1, 1])], -0.5, "none"),
    ("TripletMarginLoss", [X, Y, Z]),
    ("TripletMarginLoss", [X, Y, Z], 2.0, 1, 0.01, True, "none"),
    ("TripletMarginWithDistanceLoss", [X, Y, Z]),
    ("triplet_margin_with_distance_loss", [X, Y, Z], lambda a, b: (a - b).abs().max(-1), 0.5, True),
    ("SoftMarginLoss", [X, SIGNS], "none"),
    ("MultiLabelSoftMarginLoss", [X, BITS]),
    ("multi_label_soft_margin_loss", [X, BITS, SHARES], "none"),
    ("MultiMarginLoss", [X, CLASSES], 2, 0.5),
    ("weighted_margins", [X, CLASSES, SHARES[0]]),
    ("MultiLabelMarginLoss", [X, LISTS], "none"),
    *(("weight_norm", [VOLUMES[:, 0]], dim) for dim in (0, 1, -2, None)),
    # These are here for the keys of their state_dict, and for their attributes.
    ("Linear", [X], 5, 3),
    ("Embedding", [CLASSES], 5, 3),
    ("PReLU", [X]),
    *(
        (f"Conv{x.ndim - 2}D{kind}", [x], x.shape[1], 2, 2)
        for x in (LINES, IMAGES, VOLUMES)
        for kind in ("", "Transpose")
    ),
    *(
        (f"{kind}Norm{x.ndim - 2}D", [x], x.shape[1])
        for x in (LINES, IMAGES, VOLUMES)
        for kind in ("Batch", "Instance")
    ),
    ("BatchNorm", [IMAGES], 8),
    ("LayerNorm", [IMAGES], [4, 8]),
    ("GroupNorm", [IMAGES], 2, 8),
    *((kind, [SEQUENCES], 4, 3, 2, "bidirect") for kind in ("SimpleRNN", "LSTM", "GRU")),
    *((f"{kind}Cell", [X], 5, 3) for kind in ("SimpleRNN", "LSTM", "GRU")),
    ("MultiHeadAttention", [SEQUENCES], 4, 2),
    ("Transformer", [SEQUENCES, SEQUENCES[:, :2]], 4, 2, 1, 1, 6),
]
ATTRIBUTES = """_in_channels _out_channels _kernel_size _stride _dilation _groups _num_embeddings
    _embedding_dim _normalized_shape _num_features _num_groups _num_channels _epsilon hidden_size
    input_size num_layers embed_dim num_heads head_dim"""
# The input for which Paddle's gradient is not the derivative of its result.
WRONG_GRADIENTS = {"SpectralNorm": 0, "sigmoid_focal_loss": 1}
OPTIMIZERS = [
    ("NAdam", {}),
    (
        "NAdam",
        {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "momentum_decay": 0.5, "weight_decay": 0.1},
    ),
    ("RAdam", {"beta2": 0.99}),
    ("RAdam", {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "weight_decay": 0.1}),
]
_WOLFE = {"line_search_fn": "strong_wolfe"}
# An objective, and the settings of LBFGS.
SEARCHES = [
    ("rosenbrock", _WOLFE),
    ("rosenbrock", _WOLFE | {"learning_rate": 30.0, "history_size": 2, "max_eval": 12}),
    ("rosenbrock", _WOLFE | {"learning_rate": 0.001}),
    ("rosenbrock", {"learning_rate": 0.1}),
    ("network", _WOLFE),
    ("network", {"learning_rate": 0.5, "history_size": 3}),
]
FILTERS = [
    ("Dirac", [], [3, 2, 3]),
    ("Dirac", [2], [4, 3, 2, 3]),
    *(("Bilinear", [], [2, 1, n, n]) for n in (3, 4, 5)),
]


def callable_for(paddle, name, arguments):
    """Returns the layer, or the function of the arrays alone."""
    nn, functional = paddle.nn, paddle.nn.functional

    def unpooled(x):
        axes, kernel, stride, size = arguments
        pooled = getattr(nn, f"MaxPool{axes}D")(kernel, stride, return_mask=True)(x)
        return getattr(nn, f"MaxUnPool{axes}D")(kernel, stride, output_size=size)(*pooled)

    def overwritten(x):
        hidden = x * 2
        before = hidden + 1
        getattr(functional, name)(hidden, *arguments)
        return hidden + before

    if name.endswith("_"):
        return overwritten
    if name == "unpooled":
        return unpooled
    if name == "weighted_margins":
        return lambda x, label, weight: functional.multi_margin_loss(x, label, weight=weight)
    if name == "weight_norm":
        return nn.utils.weight_norm(nn.Conv2D(4, 3, 2), dim=arguments[0])
    if name == "fractional_mask":
        return lambda x: (
            functional.fractional_max_pool2d(x, *arguments)[1].detach().astype(x.dtype) * x.mean()
        )
    if name == "decoder_stack":
        return nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, dropout=0), 2)
    if name == "both_ways":
        return nn.BiRNN(nn.GRUCell(4, 3), nn.GRUCell(4, 3))
    if name.islower():
        return lambda *inputs: getattr(functional, name)(*inputs, *arguments)
    layer = getattr(nn, name)(*arguments)
    layer.eval()
    return layer


def first(result):
    return result[0] if isinstance(result, tuple | list) else result


def filled(paddle, name, arguments, shape):
    initializer = getattr(paddle.nn.initializer, name)(*arguments)
    return paddle.create_parameter(shape, "float32", default_initializer=initializer).numpy()


def trained(paddle, kind, settings, compile_step, state=None):
    """Trains a model with both kinds of norm and of clipping. Returns its first state, each step's
    loss and gradient norm, and its last parameters."""
    nn = paddle.nn
    net = nn.Sequential(
        nn.utils.spectral_norm(nn.Linear(5, 6)), nn.Tanh(), nn.utils.weight_norm(nn.Linear(6, 5))
    )
    if state is not None:
        assert net.set_state_dict(state) == ([], [])
    state = {key: np.array(value) for key, value in net.state_dict().items()}
    optimizer = getattr(paddle.optimizer, kind)(0.05, parameters=net.parameters(), **settings)

    @compile_step
    def step(x, y):
        loss = (net(x) - y).square().mean()
        loss.backward()
        nn.utils.clip_grad_value_(net.parameters(), 0.3)
        norm = nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        optimizer.step()
        optimizer.clear_grad()
        return loss, norm

    steps = [[float(x) for x in step(paddle.to_tensor(X), paddle.to_tensor(Y))] for _ in range(20)]
    nn.utils.remove_weight_norm(net[2])
    return state, steps, nn.utils.parameters_to_vector(net.parameters()).numpy()


def searched(paddle, objective, settings):
    """For each of three steps of LBFGS: its loss, the evaluations so far, and the parameters."""
    starts = [X[0]] if objective == "rosenbrock" else [Y.T / 2, Z[0, :4], Z / 2]
    parameters = [paddle.create_parameter(list(start.shape), "float64") for start in starts]
    for parameter, start in zip(parameters, starts, strict=True):
        parameter.set_value(start.astype("float64"))
    optimizer = paddle.optimizer.LBFGS(max_iter=7, parameters=parameters, **settings)
    inputs, targets = (paddle.to_tensor(x, "float64") for x in (X, SHARES))

    def closure():
        optimizer.clear_grad()
        if objective == "rosenbrock":
            (x,) = parameters
            loss = (100 * (x[1:] - x[:-1].square()).square() + (1 - x[:-1]).square()).sum()
        else:
            first, bias, second = parameters
            loss = ((inputs @ first + bias).tanh() @ second - targets).square().mean()
        loss.backward()
        return loss

    return [
        np.hstack(
            [
                float(optimizer.step(closure)),
                optimizer.state_dict()["state"]["func_evals"],
                *(x.numpy().ravel() for x in parameters),
            ]
        )
        for _ in range(3)
    ]


def beam_search(paddle, state=None):
    """Returns a translator's weights, and a function that decodes from its cell's first states."""
    nn = paddle.nn
    net = nn.LayerList([nn.LSTMCell(3, 5), nn.Embedding(6, 3), nn.Linear(5, 6)])
    if state is None:
        state = {key: noise(*x.shape) for key, x in net.state_dict().items()}
    net.set_state_dict(state)

    def decode(h, c, end_token, max_step_num):
        decoder = nn.BeamSearchDecoder(net[0], 0, end_token, 3, net[1], net[2])
        tokens, last, lengths = nn.dynamic_decode(decoder, (h, c), max_step_num, return_length=True)
        return [tokens, lengths, last.log_probs, last.finished, *last.cell_states]

    return state, decode


def _decoded_in_paddle(paddle):
    state, decode = beam_search(paddle)
    h, c = paddle.to_tensor(X), paddle.to_tensor(Y)
    return state, [[x.numpy() for x in decode(h, c, end, 7)] for end in range(6)]


def _in_paddle(paddle, name, arrays, *arguments):
    function = callable_for(paddle, name, arguments)
    state = function.state_dict() if isinstance(function, paddle.nn.Layer) else {}
    inputs = [paddle.to_tensor(x, stop_gradient=x.dtype != "float32") for x in arrays]
    # The kernels of recurrent layers have a gradient only in training.
    if name in ("SimpleRNN", "LSTM", "GRU"):
        function.train()
    if name in WRONG_GRADIENTS:
        inputs[WRONG_GRADIENTS[name]].stop_gradient = True
    y = first(function(*inputs))
    (y * paddle.to_tensor(weights_for(y.numpy()))).sum().backward()
    return {
        "state": {key: value.numpy() for key, value in state.items()},
        "result": y.numpy(),
        "gradients": {
            key: x.grad.numpy()
            for key, x in [*enumerate(inputs), *state.items()]
            if x.grad is not None
        },
        "attributes": {
            key: vars(function)[key]
            for key in ATTRIBUTES.split()
            if state and key in vars(function)
        },
    }


if __name__ == "__main__":
    import paddle

    paddle.seed(0)
    results = {
        "calls": [_in_paddle(paddle, *call) for call in CALLS],
        "filters": [filled(paddle, *row) for row in FILTERS],
        "decoded": _decoded_in_paddle(paddle),
        "names": {
            name: getattr(paddle.nn, name).__name__ for name in dir(paddle.nn) if name[0].isupper()
        },
        "searched": [searched(paddle, *row) for row in SEARCHES],
        "trained": [trained(paddle, *row, lambda step: step) for row in OPTIMIZERS],
    }
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
