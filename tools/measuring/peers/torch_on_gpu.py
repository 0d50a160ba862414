"""NAME SECONDS: prints the median milliseconds of the workload's step in PyTorch, on a GPU.

It prints nothing where there is no PyTorch, or none for a GPU.
"""

import importlib
import importlib.util
import statistics
import sys

from measuring.common.timing import sample

if __name__ == "__main__" and importlib.util.find_spec("torch"):
    torch = importlib.import_module("torch")
    if torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        # For the models' first states. set_default_device would slow every call.
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        step = importlib.import_module("measuring.peers.torch_side").make_step(
            sys.argv[1], device="cuda"
        )
        step()
        print(statistics.median(sample(step, float(sys.argv[2]))))
