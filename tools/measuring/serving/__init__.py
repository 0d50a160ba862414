"""Inference on real models, beside Paddle Inference and ONNX Runtime."""
