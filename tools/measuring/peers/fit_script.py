"""The script that fit.py times. Its arguments are the framework to import and the batch size."""

import importlib
import json
import os
import sys
import time
from typing import Any

import numpy as np


def main(framework: str, batch: str) -> None:
    paddle = importlib.import_module(framework)
    if framework == "paddle":  # It takes one core unless it is told otherwise.
        paddle.base.core.set_num_threads(len(os.sched_getaffinity(0)))
    transform = paddle.vision.transforms.Normalize([127.5], [127.5], data_format="CHW")
    train, test = (
        paddle.vision.datasets.FashionMNIST(
            f"{mode}-images.gz", f"{mode}-labels.gz", mode, transform, download=False
        )
        for mode in ("train", "test")
    )
    model = paddle.Model(paddle.vision.models.LeNet())
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.set_value(0.1 * rng.standard_normal(parameter.shape, "float32"))
    optimizer = paddle.optimizer.Adam(0.001, parameters=model.parameters())
    model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    report: dict[str, float] = {}

    class FirstLoss(paddle.callbacks.Callback):  # type: ignore[name-defined, misc]
        def on_train_batch_end(self, step: int, logs: Any) -> None:
            report.setdefault("first_loss", logs["loss"][0])

    start = time.perf_counter()
    model.fit(train, epochs=1, batch_size=int(batch), callbacks=FirstLoss())
    middle = time.perf_counter()
    model.evaluate(test, batch_size=int(batch))
    print(json.dumps(report | {"fit": middle - start, "evaluate": time.perf_counter() - middle}))


if __name__ == "__main__":
    main(*sys.argv[1:])
