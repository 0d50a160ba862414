#!/usr/bin/env python3
"""Measures the ONNX Runtime back end against ONNX Runtime called directly. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("onnxruntime_costs")
