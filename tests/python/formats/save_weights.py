"""Run under Paddle: writes .pdparams files in each of its ways, with what they should give."""

import os
import sys

import numpy as np

X = np.linspace(-1, 1, 2 * 3 * 6 * 6, dtype="float32").reshape(2, 3, 6, 6)


def network(paddle):
    nn = paddle.nn
    return nn.Sequential(
        nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 5)
    )


def classifier(paddle):
    rows = paddle.static.data("x", [-1, 108])
    return paddle.static.nn.fc(paddle.static.nn.fc(rows, 7, activation="tanh"), 2)


def main():
    import paddle

    os.chdir(sys.argv[1])
    net = network(paddle)
    adam = paddle.optimizer.Adam(paddle.optimizer.lr.StepDecay(0.1, 2), parameters=net.parameters())
    net(paddle.to_tensor(X)).square().mean().backward()
    adam.step()
    net.eval()
    np.save("layer_output", net(paddle.to_tensor(X)).numpy())
    np.savez("layer", **{key: value.numpy() for key, value in net.state_dict().items()})
    for protocol in (2, 3, 4):
        paddle.save(net.state_dict(), f"layer_{protocol}.pdparams", protocol)
        inside = [net[4].bias, net[4].bias.value().get_tensor()]
        nested = {"model": net.state_dict(), "inside": inside, "epoch": 3, "best": np.float32(0.5)}
        paddle.save(nested, f"nested_{protocol}.pdparams", protocol)
    paddle.save(adam.state_dict(), "adam.pdopt")

    paddle.enable_static()
    static = paddle.static
    output = classifier(paddle)
    paddle.optimizer.Adam().minimize(output.mean())
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    static.save(static.default_main_program(), "static/model")
    np.save("static_output", executor.run(feed={"x": X.reshape(2, -1)}, fetch_list=[output])[0])


if __name__ == "__main__":
    main()
