"""The code of tools/measure. `cli` lists the subcommands, each of which is one module.

A workload is one training step of one model. A peer is another framework. A side is one
participant in a comparison, such as a peer or Oarlock on one thread; each runs in a worker process,
which imports a module named `*_side`.

Any Python can import `cli` and `common.environment`. The other modules may need NumPy and Oarlock,
and a peer's side needs only its own framework and NumPy.
"""
