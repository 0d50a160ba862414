"""Two network namespaces with a link between them, which stand for two machines. It takes root."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

SUBNET = "198.18.0"  # Set aside for benchmarks. Only the two namespaces have a route to it.

# What mpirun calls in place of ssh. A host name of its own keeps MPI from using shared memory.
_AGENT = """#!/bin/sh
shift
exec ip netns exec {name} unshare --uts sh -c "hostname second && $*"
"""


def _do(command: str) -> None:
    subprocess.run(command.split(), check=True, capture_output=True)


@contextmanager
def two_machines(megabits: int | None = None) -> Iterator[list[str]]:
    """Gives the start of an mpirun command with one rank in each. The rate is that of each way."""
    names = [f"oarlock-{os.getpid()}-{side}" for side in (1, 2)]
    with ExitStack() as stack:
        for name in names:
            _do(f"ip netns add {name}")
            stack.callback(_do, f"ip netns delete {name}")
        _do(f"ip -n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for side, name in enumerate(names, 1):
            _do(f"ip -n {name} address add {SUBNET}.{side}/24 dev wire")
            for link in ("lo", "wire"):
                _do(f"ip -n {name} link set {link} up")
            if megabits is not None:
                limit = f"tbf rate {megabits}mbit burst 64kb latency 50ms"
                _do(f"tc -n {name} qdisc add dev wire root {limit}")
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        agent.write_text(_AGENT.format(name=names[1]))
        agent.chmod(0o700)
        yield [
            *f"ip netns exec {names[0]} mpirun --allow-run-as-root --bind-to none".split(),
            *f"--host {SUBNET}.1,{SUBNET}.2 -n 2 --mca plm_rsh_agent {agent}".split(),
            *["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"],
        ]
