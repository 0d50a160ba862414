"""Writes the files that people deploy, with ONNX Runtime's own quantisers and optimiser.

Each tool keeps its defaults. It needs the peers' interpreter.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from measuring.serving.stream_requests import picture

_CALIBRATION_IMAGES = 8


def write_quantized(write_float: Callable[[Path], None], form: str, file: Path) -> None:
    """Quantises an image model statically. `form` is "QDQ" or "QOperator"."""
    from onnxruntime import quantization

    rng = np.random.default_rng(1)
    feeds = ({"image": picture(rng, 224, 224)} for _ in range(_CALIBRATION_IMAGES))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "float.onnx")
        write_float(source)
        quantization.quantize_static(
            source,
            file,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quantization.QuantFormat[form],
        )


def write_optimized_bert(name: str, file: Path) -> None:
    """Fails unless the optimiser has fused the embedding and every attention."""
    import torch
    from onnxruntime.transformers import optimizer
    from transformers import AutoModel

    bert = AutoModel.from_pretrained(name, attn_implementation="eager", add_pooling_layer=False)

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.bert = bert

        def forward(self, *inputs: torch.Tensor) -> object:
            return self.bert(*inputs).last_hidden_state

    names = ["input_ids", "attention_mask", "token_type_ids"]
    with tempfile.TemporaryDirectory() as folder:
        source = f"{folder}/plain.onnx"
        torch.onnx.export(
            Encoder().eval(),
            tuple(torch.ones(2, 8, dtype=torch.int64) for _ in names),
            source,
            input_names=names,
            output_names=["last_hidden_state"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in names},
            opset_version=17,
            dynamo=False,
        )
        optimized = optimizer.optimize_model(
            source, "bert", bert.config.num_attention_heads, bert.config.hidden_size
        )
    counts = optimized.get_fused_operator_statistics()
    if not optimized.is_fully_optimized(counts):
        raise RuntimeError(f"the optimiser fused only {counts}")
    optimized.save_model_to_file(str(file))


def write_int4_language_model(name: str, file: Path) -> None:
    """As onnxruntime-genai's model builder writes it for a CPU, with its data in the one file."""
    # Run as a module, it would load the package's library, and with it a libstdc++ that is too old
    # for conda's PyTorch.
    builder = distribution("onnxruntime-genai").locate_file("onnxruntime_genai/models/builder.py")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(builder), "-m", name]
        command += ["-p", "int4", "-e", "cpu", "-o", folder, "-c", f"{folder}/cache"]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
        onnx.save(onnx.load(f"{folder}/model.onnx"), file)
