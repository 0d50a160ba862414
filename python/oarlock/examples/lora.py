"""Fine-tunes a Hugging Face BERT, such as MiniLM, with LoRA, to tell which file a line is from."""

import argparse
import json
from pathlib import Path
from typing import Any

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn
from oarlock.examples._command import launch, make_parser
from oarlock.examples._sentences import sentence_loaders


class LoraBert(nn.Layer):
    """The pretrained weights are buffers. Only the adapters and the head are parameters."""

    def __init__(self, folder: Path, classes: int, rank: int) -> None:
        super().__init__()
        self.config = json.loads((folder / "config.json").read_bytes())
        width, self.adapters = self.config["hidden_size"], nn.LayerDict()
        for key, value in paddle.load(folder / "model.safetensors").items():
            name = key.removeprefix("bert.")
            self.register_buffer(name, value, persistable=False)
            if name.endswith(("query.weight", "value.weight")):
                # The second matrix starts as zeros, so that training starts from the given model.
                down = nn.Linear(width, rank, bias_attr=False)
                up = nn.Linear(rank, width, nn.initializer.Constant(0), bias_attr=False)
                self.adapters[name.removesuffix(".weight")] = nn.Sequential(down, up)
        self.head = nn.Linear(width, classes)

    def linear(self, name: str, x: Any) -> Any:
        y = x @ getattr(self, f"{name}.weight").T + getattr(self, f"{name}.bias")
        return y + self.adapters[name](x) if name in self.adapters else y

    def norm(self, name: str, x: Any) -> Any:
        weight, bias = (getattr(self, f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return F.layer_norm(x, x.shape[-1], weight, bias, self.config["layer_norm_eps"])

    def forward(self, ids: Any, mask: Any) -> Any:
        kinds = ("word", "position", "token_type")
        words, positions, types = (
            getattr(self, f"embeddings.{k}_embeddings.weight") for k in kinds
        )
        x = self.norm("embeddings", F.embedding(ids, words) + positions[: ids.shape[1]] + types[0])
        heads = [0, 0, self.config["num_attention_heads"], -1]
        for name in (f"encoder.layer.{i}" for i in range(self.config["num_hidden_layers"])):
            parts = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
            q, k, v = (self.linear(part, x).reshape(heads) for part in parts)
            seen = F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).flatten(2)
            name_of_output = f"{name}.attention.output"
            x = self.norm(name_of_output, x + self.linear(f"{name_of_output}.dense", seen))
            hidden = F.gelu(self.linear(f"{name}.intermediate.dense", x))
            x = self.norm(f"{name}.output", x + self.linear(f"{name}.output.dense", hidden))
        kept = mask.astype("float32").unsqueeze(-1)
        return self.head((x * kept).sum(1) / kept.sum(1))


def run(args: argparse.Namespace) -> None:
    paddle.seed(args.seed)
    train, held_out = sentence_loaders(args.model / "tokenizer.json", args.texts)
    net = LoraBert(args.model, len(args.texts), args.rank)
    model, adamw = paddle.Model(net), paddle.optimizer.AdamW(2e-3, parameters=net.parameters())
    model.prepare(adamw, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    model.fit(train, held_out, epochs=args.epochs)
    paddle.save(net.state_dict(), args.out)


if __name__ == "__main__":
    parser = make_parser("lora", __doc__, picture=False, epochs=1, rank=8)
    parser.add_argument("model", type=Path, help="a folder with the model's three files")
    parser.add_argument("texts", type=Path, nargs="+", help="a text file for each class")
    parser.add_argument(
        "--out", type=Path, default="lora.pdparams", help="gets the trained weights"
    )
    launch(parser, run)
