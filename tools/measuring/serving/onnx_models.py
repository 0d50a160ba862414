"""Pretrained models as ONNX files, downloaded or exported from PyTorch.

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
from safetensors.torch import load_file
from torch import Tensor, nn

from measuring.serving.detector import export_detector
from measuring.serving.language_models import write_pretrained


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> Any:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _convolution(outputs, outputs, 3, 1), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([_convolution(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


def resnet18() -> Any:
    """With timm's ImageNet weights, in test mode."""
    net = nn.Sequential()
    net.conv1, net.bn1, net.relu = _convolution(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU()
    net.maxpool = nn.MaxPool2d(3, 2, 1)
    for stage, width in enumerate([64, 128, 256, 512], 1):
        blocks = _Block(max(width // 2, 64), width), _Block(width, width)
        net.add_module(f"layer{stage}", nn.Sequential(*blocks))
    net.avgpool, net.flatten, net.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return net.eval()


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


def write_minilm(file: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), file)


def write_piper(file: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), file)


def write_resnet18(file: Path, **how: Any) -> None:
    export(resnet18(), {"image": torch.zeros(2, 3, 224, 224)}, [0, 2, 3], file, **how)


def write_distilgpt2(file: Path) -> None:
    from transformers import AutoModelForCausalLM

    net = _Logits(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"))
    ones = torch.ones(2, 8, dtype=torch.int64)
    export(net, {"input_ids": ones, "attention_mask": ones.clone()}, [0, 1], file)


WRITERS: dict[str, Callable[[Path], None]] = {
    "minilm": write_minilm,
    "resnet18": write_resnet18,
    "resnet18_with_norms": lambda file: write_resnet18(file, optimize=False),
    "distilgpt2": write_distilgpt2,
    "distilgpt2_with_cache": partial(write_pretrained, "distilbert/distilgpt2"),
    "smollm2_with_cache": partial(write_pretrained, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "piper": write_piper,
    "detector": lambda file: export_detector(resnet18(), file),
}

if __name__ == "__main__":
    Path(sys.argv[2]).parent.mkdir(parents=True, exist_ok=True)
    WRITERS[sys.argv[1]](Path(sys.argv[2]))
