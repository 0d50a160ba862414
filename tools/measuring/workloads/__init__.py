"""The training workloads, their models in Oarlock, and the programs that time the executor."""
