"""Reading and writing checkpoints, inference models and Paddle's weight files."""
