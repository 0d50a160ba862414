"""Exports tiny language models, and saves the tokens that Transformers generates with each.

It needs the peers' interpreter: python generate_in_torch.py FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from measuring.serving.language_models import export_with_cache

folder = Path(sys.argv[1])
torch.manual_seed(0)
torch.set_num_threads(1)
# With the default range of weights, a model would repeat its last token whatever came before.
shared = {"vocab_size": 99, "bos_token_id": None, "eos_token_id": None, "initializer_range": 0.5}
gpt2 = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=64, **shared))
llama = LlamaForCausalLM(
    LlamaConfig(
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        **shared,
    )
)
prompt = torch.tensor([[5, 17, 3, 42, 8]])
for name, model, position_ids in [
    ("gpt2", gpt2, True),
    ("gpt2_without_positions", gpt2, False),
    ("llama", llama, True),
]:
    tokens = model.eval().generate(prompt, do_sample=False, max_new_tokens=20)[0].tolist()
    length = prompt.shape[1]
    (folder / f"{name}.json").write_text(json.dumps([tokens[:length], tokens[length:]]))
    export_with_cache(model, folder / f"{name}.onnx", position_ids)
