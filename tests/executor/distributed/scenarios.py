"""NAME [ARGUMENT...]: what each rank runs. The result or the error goes to report<rank>.json."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import oarlock as paddle
import oarlock.distributed as dist
import oarlock.nn.functional as F
from gpu import PLACE
from oarlock import io, nn, static
from oarlock.distributed import fleet
from oarlock.incubate.optimizer import GradientMergeOptimizer
from support import Runner

WIDTH, CLASSES = 160, 7  # Wide enough for several buckets.


def data_parallel(optimizer):
    return fleet.distributed_optimizer(optimizer)


class Trainer:
    """An embedding, a recurrent layer and dense ones, in programs and a scope of their own."""

    def __init__(self, wrap=data_parallel, run=None, rate=1e-2, width=WIDTH, act=F.relu, drop=0):
        self.main, self.startup, self.scope = static.Program(), static.Program(), static.Scope()
        with static.program_guard(self.main, self.startup), paddle.utils.unique_name.guard():
            x = nn.Embedding(11, 8)(static.data("ids", [-1, 5], "int64"))
            x = nn.GRU(8, width)(x)[0][:, -1]
            for _ in range(2):
                x = F.dropout(act(nn.Linear(width, width)(x)), drop)
            self.hidden = x
            head = nn.Linear(width, CLASSES, bias_attr=paddle.ParamAttr(trainable=False))
            logits, self.frozen = head(x), head.bias
            self.loss = F.cross_entropy(logits, static.data("labels", [-1], "int64"))
            self.rate = paddle.optimizer.lr.ExponentialDecay(rate, 0.9)
            clip = nn.ClipGradByGlobalNorm(0.5)
            wrap(paddle.optimizer.AdamW(self.rate, grad_clip=clip)).minimize(self.loss)
        self.run = run or Runner(threads=1)
        with static.scope_guard(self.scope):
            self.run([], self.startup)

    def step(self, batch, *fetches):
        with static.scope_guard(self.scope):
            return self.run([self.loss, *fetches], self.main, **batch)

    def train(self, steps, ranks):
        for step in steps:
            for rank in ranks:
                self.step(batch_of(step, rank))
            self.rate.step()
        return self.weights()

    def save(self):
        with static.scope_guard(self.scope):
            static.save(self.main, "checkpoint")

    def load(self):
        with static.scope_guard(self.scope):
            static.load(self.main, "checkpoint")

    def weights(self):
        return digest(*self.main.state_dict("param", self.scope).values())


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def batch_of(step, rank):
    """In step 2 the ranks' batches are uneven."""
    generator, rows = np.random.default_rng([step, rank]), 4 - rank * (step == 2)
    labels = generator.integers(CLASSES, size=rows)
    return {"ids": generator.integers(11, size=(rows, 5)), "labels": labels}


def accumulated(ranks, width=WIDTH):
    """The weights of one process after the same batches."""
    paddle.seed(0)
    trainer = Trainer(lambda inner: GradientMergeOptimizer(inner, ranks), width=width)
    return trainer.train(range(4), range(ranks))


# Scenarios


def same_bytes():
    rank = dist.get_rank()
    results = []
    # The ranks differ in their seeds, and need not share a scheduler or a number of threads.
    for memory in (None, "echo"):
        for sequential in (False, True, rank == 1):
            paddle.seed(rank)
            run = Runner(sequential=sequential, threads=1 + rank % 2, memory=memory)
            results.append(Trainer(run=run).train(range(4), [rank]))
    return results


def lazy_rows(ranks=None):
    """Each rank uses other rows in each step. With `ranks`, one process does the work of all."""
    paddle.seed(0)
    loss = nn.Embedding(20, 4, sparse=True)(static.data("ids", [2], "int64")).square().sum()
    adam = paddle.optimizer.Adam(0.1, lazy_mode=True)
    (GradientMergeOptimizer(adam, ranks) if ranks else data_parallel(adam)).minimize(loss)
    run = Runner(threads=1)
    run.startup()
    for step in range(3):
        for rank in range(ranks) if ranks else [dist.get_rank()]:
            run(ids=[step + rank, 5 * step + 3 * rank])
    return digest(*static.default_main_program().state_dict("param").values())


def on_gpus():
    return Trainer(width=8).train(range(4), [dist.get_rank()])


def plan():
    trainer = Trainer()
    with static.scope_guard(trainer.scope):
        explained = trainer.run.explain([trainer.loss], trainer.main, **batch_of(0, 0))
    return [instruction.kernel for instruction in explained.instructions]


def plan_without_a_loop():
    layers = [layer for _ in range(6) for layer in (nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH))]
    loss = nn.Sequential(*layers)(static.data("x", [64, WIDTH])).square().mean()
    data_parallel(paddle.optimizer.Adam()).minimize(loss)
    run = Runner(threads=1)
    run.startup()
    explained = run.explain([loss], x=np.ones((64, WIDTH), "float32"))
    return [instruction.kernel for instruction in explained.instructions]


def collectives():
    rank = dist.get_rank()
    x = static.data("x", [-1, 2])
    x.stop_gradient = False
    results, gathered = {}, []
    for op in dist.ReduceOp:
        results[op.name] = dist.all_reduce(paddle.assign(x), op)
    results["broadcast"] = dist.broadcast(paddle.assign(x), dist.get_world_size() - 1)
    dist.all_gather(gathered, x.T)
    results["gather"] = paddle.stack(gathered)
    with static.program_guard(static.default_main_program()):
        dist.barrier()
    total = results["SUM"] + results["broadcast"] + gathered[0].T
    (results["gradient"],) = static.gradients(total * (rank + 1), x)
    results["chosen"] = paddle.masked_select(results["SUM"], results["SUM"] > 3)  # A second stage.
    feed = {"x": np.array([[1 + rank, 2 - rank]], "float32")}
    values = static.Executor(PLACE).run(feed=feed, fetch_list=list(results.values()))

    report = {name: value.tolist() for name, value in zip(results, values, strict=True)}
    dist.barrier()
    dist.all_gather(gathered, np.array(rank == 1))
    report["flags"] = [bool(flag) for flag in gathered]
    report["empty"] = dist.all_reduce(np.zeros((0, 3), "int32")).shape
    long = dist.all_reduce(np.arange(100_003) * (rank + 1))
    report["long"] = (long[1:] / np.arange(1, 100_003)).mean()
    report["threads"] = static.Executor().num_threads
    report["device"] = dist.ParallelEnv().device_id
    return report


def epochs(last, resume=""):
    """With dropout and a shuffling loader. It stops in the middle of an epoch."""
    paddle.seed(dist.get_rank())
    trainer = Trainer(drop=0.3)
    samples = [batch_of(step, 0) for step in range(10, 16)]
    data = io.TensorDataset([np.concatenate([each[k] for each in samples])[1:] for k in samples[0]])
    sampler = io.DistributedBatchSampler(data, 3, shuffle=True)
    loader = io.DataLoader(data, batch_sampler=sampler)
    masks = digest(trainer.step(batch_of(0, 0), trainer.hidden)[1] == 0)
    if resume:
        trainer.load()
        loader.set_state_dict(json.loads(Path("position").read_text()))
    loaded = trainer.weights()
    while trainer.rate.last_epoch < int(last):
        for ids, labels in loader:
            trainer.step({"ids": ids, "labels": labels})
            trainer.rate.step()
            if trainer.rate.last_epoch == int(last):
                break
    if dist.get_rank() > 0:
        os.chdir("elsewhere")
    trainer.save()
    Path("position").write_text(json.dumps(loader.state_dict()))
    return {"weights": trainer.weights(), "loaded": loaded, "masks": masks}


def no_checkpoint():
    trainer = Trainer()
    try:
        trainer.load()
    except FileNotFoundError as error:
        return [str(error), trainer.train(range(1), [dist.get_rank()])]


def differing(how):
    rank = dist.get_rank()
    odd = {
        "width": {"width": 24},
        "rate": {"rate": 0.5},
        "axis": {"act": partial(F.softmax, axis=0)},
    }
    trainer = Trainer(**{"act": F.softmax, "drop": 0.1} | (odd.get(how, {}) if rank == 1 else {}))
    with static.scope_guard(trainer.scope):
        if (how, rank) == ("seed", 1):
            paddle.seed(7)
        if (how, rank) == ("frozen", 1):
            trainer.frozen.set_value(np.ones(CLASSES, "float32"))
    return trainer.train(range(3), [rank])


def children():
    dist.init_parallel_env()
    script = "import oarlock; print(oarlock.distributed.get_world_size(), end='')"
    size = subprocess.check_output([sys.executable, "-c", script], env=dict(os.environ), text=True)
    if (child := os.fork()) == 0:
        try:
            dist.barrier()
        except RuntimeError as error:
            os._exit(7 if "a forked child is no rank" in str(error) else 1)
    return [size, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


def stuck_at_the_end():
    if dist.get_rank() == 1:
        signal.pause()


def fault(kind):
    """After a checkpoint, rank 1 goes wrong."""
    rank = dist.get_rank()
    trainer = Trainer()
    trainer.train(range(2), [rank])
    trainer.save()
    Path(f"saved{rank}").write_text(trainer.weights())
    dist.barrier()
    paddle.set_flags({"FLAGS_distributed_timeout": 2})
    batch = batch_of(3, rank)
    if rank == 1:
        if kind == "short":
            return "done"
        if kind == "short_then_barrier":
            dist.barrier()
        if kind == "raise":
            raise ZeroDivisionError("on purpose")
        if kind in ("SIGKILL", "SIGSTOP"):
            os.kill(os.getpid(), getattr(signal, kind))
        batch["labels"][0] = 99
    try:
        trainer.step(batch)
    except IndexError:
        trainer.step(batch_of(4, rank))  # As a script does that skips a bad batch.
    finally:
        assert trainer.weights() == Path(f"saved{rank}").read_text()


def absent():
    if os.environ["OMPI_COMM_WORLD_RANK"] == "1":
        signal.pause()
    dist.init_parallel_env()


if __name__ == "__main__":
    file = Path(f"report{os.environ.get('OMPI_COMM_WORLD_RANK', 0)}.json").absolute()
    try:
        file.write_text(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    except Exception as error:
        file.write_text(json.dumps(f"{type(error).__name__}: {error}"))
        raise
