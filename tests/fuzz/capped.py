"""Loads a model in a process that has little memory and little time."""

from support import python

SCRIPT = """
    import resource, sys
    import numpy as np
    from oarlock import static

    pages = int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (256 << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(resource.getrusage(0).ru_utime) + 10,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        program, feeds, fetches = static.load_inference_model(sys.argv[1])
        inputs = [program.global_block().var(name) for name in feeds]
        feed = {x.name: np.ones(np.abs(x.shape).astype(int), x.dtype) for x in inputs}
        print(*static.Executor(num_threads=1).run(program, feed, fetches))
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
"""


def outcome(folder, files, size=None):
    """What the model gives for feeds of ones, or its error. Zeros fill the files up to `size`."""
    for name, content in files.items():
        with open(folder / name, "wb") as file:
            file.write(content)
            file.truncate(size)
    return python(SCRIPT, folder)
