#!/usr/bin/env python3
"""Times the predictor beside Paddle Inference and ONNX Runtime. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("serving_comparison")
