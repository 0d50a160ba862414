"""Pretrained models as files, downloaded or exported from PyTorch. All but one are ONNX.

It needs the peers' interpreter: python -m measuring.serving.onnx_models NAME FILE
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from measuring.serving.deployed_models import (
    write_int4_language_model,
    write_optimized_bert,
    write_quantized,
)
from measuring.serving.detector import export_detector
from measuring.serving.gguf_models import write_q4_0
from measuring.serving.image_models import mobilenet_v1, mobilenet_v2, resnet18, resnet50
from measuring.serving.language_models import write_pretrained


class _Logits(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits


def export(net: Any, inputs: dict[str, Tensor], free: list[int], file: Path, **how: Any) -> None:
    """The axes `free` of every input may have any size."""
    sizes = dict.fromkeys(free, torch.export.Dim.DYNAMIC)
    torch.onnx.export(
        net.eval(),
        tuple(inputs.values()),
        file,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes=[sizes] * len(inputs),
        verbose=False,
        **how,
    )


def download(repository: str, path: str, file: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, path), file)


def write_classifier(make: Callable[[], Any], file: Path, **how: Any) -> None:
    export(make(), {"image": torch.zeros(2, 3, 224, 224)}, [0, 2, 3], file, **how)


def write_distilgpt2(file: Path) -> None:
    from transformers import AutoModelForCausalLM

    net = _Logits(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"))
    ones = torch.ones(2, 8, dtype=torch.int64)
    export(net, {"input_ids": ones, "attention_mask": ones.clone()}, [0, 1], file)


_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MINILM = "Xenova/all-MiniLM-L6-v2"
_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_write_resnet50 = partial(write_classifier, resnet50)
_write_mobilenet = partial(write_classifier, mobilenet_v1, external_data=False)

WRITERS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(download, _MINILM, "onnx/model.onnx"),
    "minilm_tokenizer": partial(download, _MINILM, "tokenizer.json"),
    "minilm_int8": partial(download, _MINILM, "onnx/model_quantized.onnx"),
    "bert_optimized": partial(write_optimized_bert, "google-bert/bert-base-uncased"),
    "resnet18": partial(write_classifier, resnet18),
    "resnet18_with_norms": partial(write_classifier, resnet18, optimize=False),
    "resnet50_int8": partial(write_quantized, _write_resnet50, "QDQ"),
    "mobilenet": _write_mobilenet,
    "mobilenet_int8": partial(write_quantized, _write_mobilenet, "QDQ"),
    "mobilenet_v2_int8": partial(write_quantized, partial(write_classifier, mobilenet_v2), "QDQ"),
    "distilgpt2": write_distilgpt2,
    "distilgpt2_with_cache": partial(write_pretrained, "distilbert/distilgpt2"),
    "smollm2_with_cache": partial(write_pretrained, _SMOLLM2),
    "smollm2_int4": partial(write_int4_language_model, _SMOLLM2),
    "smollm2_q4_0": partial(write_q4_0, _SMOLLM2),
    "piper": partial(download, "rhasspy/piper-voices", _PIPER_VOICE),
    "kokoro": partial(download, _KOKORO, "onnx/model.onnx"),
    "kokoro_int8": partial(download, _KOKORO, "onnx/model_quantized.onnx"),
    "detector": lambda file: export_detector(resnet18(), file),
}

if __name__ == "__main__":
    Path(sys.argv[2]).parent.mkdir(parents=True, exist_ok=True)
    WRITERS[sys.argv[1]](Path(sys.argv[2]))
