"""Saves a tiny BERT, with a padded batch and the means of its hidden states from Transformers.

It needs the peers' interpreter: python lora_in_torch.py FOLDER
"""

import sys

import numpy as np
import torch
from transformers import BertConfig, BertModel

torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
model = BertModel(BertConfig(vocab_size=12, num_hidden_layers=2, initializer_range=0.3, **sizes))
model.eval().save_pretrained(sys.argv[1])
ids, mask = torch.randint(12, (3, 6)), torch.arange(6) < torch.tensor([[6], [2], [4]])
with torch.no_grad():
    means = (model(ids, mask).last_hidden_state * mask[..., None]).sum(1) / mask.sum(
        1, keepdim=True
    )
np.savez(f"{sys.argv[1]}/batch.npz", ids=ids, mask=mask, means=means)
