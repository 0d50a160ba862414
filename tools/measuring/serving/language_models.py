"""Exports a causal language model with a key-value cache, as Hugging Face's Optimum lays one out.

The inputs are `input_ids`, `attention_mask`, `position_ids` and `past_key_values.N.key` and
`.value` for each layer N. The outputs are `logits` and `present.N.key` and `.value`.
It needs the peers' interpreter.
"""

import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn


class _WithCache(nn.Module):  # type: ignore[misc]
    """Takes and returns flat tensors. `names` are those of the inputs before the cache."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Any:
        from transformers import DynamicCache

        past, cache = inputs[len(self.names) :], DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            # `update` creates the layer, but would leave a copy of its arguments in the graph.
            cache.update(keys[:, :, :1], values[:, :, :1], layer)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        result = self.model(**dict(zip(self.names, inputs, strict=False)), past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export_with_cache(model: Any, file: Path, position_ids: bool = True) -> None:
    """`model` is one of Transformers. Without `position_ids`, it counts from the cache's length."""
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    parts = [f"{n}.{kind}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
    ids = torch.ones(2, 3, dtype=torch.int64)
    tokens = {"input_ids": ids, "attention_mask": torch.ones(2, 8, dtype=torch.int64)}
    if position_ids:
        tokens["position_ids"] = ids.cumsum(1) + 4
    past = {f"past_key_values.{part}": torch.zeros(2, heads, 5, width) for part in parts}
    free = {name: {0: "batch", 1: "new"} for name in tokens}
    free |= {name: {0: "batch", 2: "past"} for name in past}
    free["attention_mask"][1] = "total"
    torch.onnx.export(
        _WithCache(model, list(tokens)).eval(),
        (*tokens.values(), *past.values()),
        file,
        input_names=[*tokens, *past],
        output_names=["logits", *(f"present.{part}" for part in parts)],
        dynamic_axes=free,
        opset_version=17,
        dynamo=False,
    )


def write_pretrained(name: str, file: Path) -> None:
    """Also writes beside `file` what oarlock.examples.generate needs: tokenizer and settings."""
    from transformers import AutoModelForCausalLM

    export_with_cache(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), file)
    for extra in ("tokenizer.json", "config.json", "generation_config.json"):
        shutil.copyfile(hf_hub_download(name, extra), file.with_name(extra))
