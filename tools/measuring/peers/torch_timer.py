"""Prints the median milliseconds of a workload's step in PyTorch eager, for gpu-check.

It runs on the GPU, or with --threads on the CPU, with a line for each count. It prints nothing
where there is no PyTorch, or none for a GPU.
"""

import argparse
import importlib
import importlib.util
import statistics

from measuring.common.timing import count, duration, sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("seconds", type=duration)
    parser.add_argument("--threads", type=count, nargs="+")
    parser.add_argument("--tf32", action="store_true")
    args = parser.parse_args()
    if not importlib.util.find_spec("torch"):
        return
    torch = importlib.import_module("torch")
    if not args.threads:
        if not torch.cuda.is_available():
            return
        torch.backends.cudnn.benchmark = True
        # By default PyTorch allows TF32 in cuDNN, and not in products.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.tf32
        # For the models' first states. set_default_device would slow every call.
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
    side = importlib.import_module("measuring.peers.torch_side")
    step = side.make_step(args.workload, device="cpu" if args.threads else "cuda")
    for threads in args.threads or [torch.get_num_threads()]:
        torch.set_num_threads(threads)
        step()
        print(statistics.median(sample(step, args.seconds)), flush=True)


if __name__ == "__main__":
    main()
