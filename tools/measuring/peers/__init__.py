"""The training workloads in PyTorch, JAX and Paddle, and the comparisons with them."""
