"""Runs models in Paddle Inference: predict.py FOLDER...

Each folder has `model.txt`, which holds the arguments of Config as JSON, and `inputs_N.npz` for
each run. It gets `outputs_N.npz`, or `error.txt`.
"""

import json
import sys
import traceback
from pathlib import Path

import numpy as np
from paddle import inference


def predict(folder, *paths):
    config = inference.Config(*map(str, paths))
    config.disable_glog_info()
    # The reference is what the program's own ops compute, not what Paddle's passes make of them.
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    for file in sorted(folder.glob("inputs_*.npz")):
        # A predictor keeps the arrays of a loop from one run to the next.
        predictor = inference.create_predictor(inference.Config(config))
        for name, array in zip(predictor.get_input_names(), np.load(file).values(), strict=True):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        names = predictor.get_output_names()
        outputs = [predictor.get_output_handle(name).copy_to_cpu() for name in names]
        np.savez(folder / file.name.replace("inputs", "outputs"), *outputs)


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        try:
            predict(folder, *json.loads((folder / "model.txt").read_text()))
        except Exception:
            (folder / "error.txt").write_text(traceback.format_exc())
