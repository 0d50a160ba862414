"""PROGRAM WEIGHTS TARGET SIZE...: converts a model with paddle2onnx, for an input of those sizes.

It runs in Paddle 2. Some models declare other sizes than they are deployed with, which ONNX Runtime
would refuse, and old ones lack attributes that the converter insists on.
"""

import sys
from pathlib import Path

import paddle
import paddle2onnx

if __name__ == "__main__":
    source, weights, target, *sizes = sys.argv[1:]
    paddle.enable_static()
    program = paddle.static.Program.parse_from_string(Path(source).read_bytes())
    block = program.global_block()
    for op in block.ops:
        if op.type == "feed":
            block.var(op.output_arg_names[0]).desc.set_shape(list(map(int, sizes)))
        elif op.type != "fetch":
            op.desc.check_attrs()  # This fills in the defaults.
            op.desc.infer_shape(block.desc)
    repaired = Path(target).with_suffix(".repaired")
    repaired.write_bytes(program.desc.serialize_to_string())
    paddle2onnx.export(str(repaired), weights, target, opset_version=14)
