#!/usr/bin/env python3
"""Holds imported ONNX models against ONNX Runtime, and times both. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("onnx_comparison")
