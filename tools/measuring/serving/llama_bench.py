"""Times llama.cpp's tokens with its own benchmark, llama-bench."""

import json
import subprocess
from pathlib import Path

from measuring.common.worker import WorkerError
from measuring.serving.stream_requests import NEW_TOKENS, PROMPT_LENGTH


def tokens_per_second(program: str, model: Path, threads: int, rounds: int) -> float:
    """For the single tokens of a stream, without its prompt."""
    command = [program, "-m", str(model), "-t", str(threads), "-r", str(rounds), "-o", "json"]
    command += ["-p", "0", "-d", str(PROMPT_LENGTH), "-n", str(NEW_TOKENS)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise WorkerError(reason or f"exit status {done.returncode}")
    return float(json.loads(done.stdout)[0]["avg_ts"])
