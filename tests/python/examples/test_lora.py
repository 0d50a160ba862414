import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from measuring.common.environment import ROOT, installed_version
from oarlock.examples import lora
from support import assert_close

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
WORDS = list("_abcdefghijk")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not (PEERS_PYTHON.exists() and installed_version(str(PEERS_PYTHON), "torch")):
        pytest.skip("PyTorch is not in .venv-peers: run tools/setup_peers")
    made = tmp_path_factory.mktemp("bert")
    subprocess.run([PEERS_PYTHON, Path(__file__).with_name("lora_in_torch.py"), made], check=True)
    words = {"type": "WordLevel", "vocab": {w: i for i, w in enumerate(WORDS)}, "unk_token": "_"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    (made / "tokenizer.json").write_text(json.dumps(tokenizer))
    return made


def test_it_starts_as_transformers_bert_and_learns_only_the_adapters(folder, example, values):
    batch, net = np.load(folder / "batch.npz"), lora.LoraBert(folder, 2, 8)
    assert_close([net(batch["ids"], batch["mask"])], [batch["means"] @ net.head.weight.numpy()])

    rng = np.random.default_rng(0)
    for name, words in (("low", WORDS[1:6]), ("high", WORDS[6:])):
        Path(name).write_text("\n".join(" ".join(rng.choice(words, 6)) for _ in range(200)))
    result = example.attempt(folder, "low", "high", "--epochs", 5)
    assert result.returncode == 0, result.stderr
    trained = paddle.load("lora.pdparams")
    assert len(trained) == 2 * 2 * 2 + 2 and all(value.any() for value in trained.values())
    assert net.set_state_dict(trained) == ([], [])
    ids = np.concatenate([rng.integers(1, 6, (50, 6)), rng.integers(6, 12, (50, 6))])
    assert (net(ids, ids > 0).argmax(1) == np.arange(100) // 50).mean() > 0.9
    assert "two or more" in example.refusal(folder, "low")


def test_it_is_short():
    assert len(Path(lora.__file__).read_text().splitlines()) < 80
