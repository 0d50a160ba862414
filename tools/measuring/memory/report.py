"""The settings of recomputation that are measured, their targets, and their tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from measuring.common.table import Cell, Column, Table, columns
from measuring.peers.comparison import list_versions

MIB = 1 << 20
MAX_ARENA_EXCESS = 0.1
MAX_PLANNING_MS = 1000
# How far a resident peak may be from the planned one. Large blocks come in huge pages of 2 MiB,
# and scratch space that a step does not touch is never resident.
RESIDENT_TOLERANCE = 0.05
RESIDENT_SLACK_BYTES = 2 * MIB

PEERS = {"torch": "PyTorch eager", "jax": "JAX"}


@dataclass(frozen=True)
class Target:
    """The most that a setting may take, as multiples of the baseline's peak and time."""

    workload: str
    recompute: str  # Under "auto", `peak` is also the budget.
    peak: float
    time: float

    @property
    def setting(self) -> str:
        return f"budget {self.peak:.0%}" if self.recompute == "auto" else self.recompute

    def strategy(self, baseline_bytes: int) -> dict[str, Any]:
        """The attributes of its BuildStrategy."""
        budget = int(self.peak * baseline_bytes) if self.recompute == "auto" else None
        return {"recompute": self.recompute, "memory_budget": budget}


TARGETS = (
    Target("attention", "echo", peak=1 / 3, time=1.15),
    Target("longseq", "auto", peak=0.05, time=1.5),
    Target("resnet50", "echo", peak=0.7, time=1.1),
    Target("resnet50", "auto", peak=0.35, time=1.4),
    Target("gpt", "auto", peak=0.5, time=1.25),
)


@dataclass(frozen=True)
class Plan:
    peak_bytes: int
    lower_bound_bytes: int
    planning_ms: float


@dataclass(frozen=True)
class Run:
    first_loss: float
    resident_bytes: int
    median_ms: float


def _confirmed(plan: Plan, run: Run) -> bool:
    allowed = RESIDENT_TOLERANCE * plan.peak_bytes + RESIDENT_SLACK_BYTES
    return abs(run.resident_bytes - plan.peak_bytes) <= allowed


def judge(target: Target, plans: dict[str, Plan], runs: dict[str, Run]) -> dict[str, Any]:
    """Compares one setting with its targets, and lists those that it has missed.

    The keys of `plans` and `runs` are sides: "baseline", a setting or a peer. A setting has no plan
    if its budget was refused.
    """
    row = {"setting": target.setting, "max_peak_share": target.peak, "max_time_ratio": target.time}
    if target.setting not in plans:
        return row | {"missed": ["refused"]}
    plan, baseline = plans[target.setting], runs["baseline"]
    share = plan.peak_bytes / plans["baseline"].peak_bytes
    ratio = runs[target.setting].median_ms / baseline.median_ms
    both = ("baseline", target.setting)
    excess = {side: plans[side].peak_bytes / plans[side].lower_bound_bytes - 1 for side in both}
    met = {
        "peak": share <= target.peak,
        "time": ratio <= target.time,
        "resident": all(_confirmed(plans[side], runs[side]) for side in both),
        "arena": max(excess.values()) <= MAX_ARENA_EXCESS,
        "planning": plan.planning_ms < MAX_PLANNING_MS,
        "baseline over PyTorch": (
            "torch" not in runs or baseline.resident_bytes <= runs["torch"].resident_bytes
        ),
    }
    return row | {
        "peak_share": share,
        "time_ratio": ratio,
        "arena_excess": excess[target.setting],
        "baseline_arena_excess": excess["baseline"],
        "missed": [name for name, holds in met.items() if not holds],
    }


def shortfalls(results: dict[str, Any]) -> Iterator[str]:
    """A line for each setting that was refused or has missed a target. The tables omit these."""
    for name, result in results.items():
        for row in result["rows"]:
            title = f"{name}, {row['setting']}"
            if refusal := result["refusals"].get(row["setting"]):
                yield f"{title} was refused: {refusal}"
            elif row["missed"]:
                yield (
                    f"{title} missed: {', '.join(row['missed'])}. The targets are "
                    f"{row['max_peak_share']:.0%} of the peak and {row['max_time_ratio']}x as long."
                )


def _plans_table(results: dict[str, Any]) -> Table:
    header = [
        *columns("Workload", "Setting", "Plain", "Recomputing"),
        Column("Peak", "%", ".1f"),
        Column("Time", "x", ".2f"),
        Column("Over the lower bound", "%", ".1f"),
        Column("Planning", " ms"),
    ]
    rows = []
    for name, result in results.items():
        for row in result["rows"]:
            cells = [name, row["setting"], result["plans"]["baseline"]["peak_bytes"] / MIB]
            if plan := result["plans"].get(row["setting"]):
                cells += [plan["peak_bytes"] / MIB, 100 * row["peak_share"], row["time_ratio"]]
                cells += [100 * row["arena_excess"], plan["planning_ms"]]
            rows.append(cells + [None] * (len(header) - len(cells)))
    return Table("recomputation", header, rows)


def _sides_table(results: dict[str, Any], notes: str) -> Table:
    rows: list[list[Cell]] = []
    for name, result in results.items():
        pairs = {f"Oarlock, {r['setting']}": ("baseline", r["setting"]) for r in result["rows"]}
        pairs |= {title: (peer, f"{peer}-checkpointed") for peer, title in PEERS.items()}
        for title, sides in pairs.items():
            runs = [result["runs"].get(side) for side in sides]
            if any(runs):
                sizes = [run["resident_bytes"] / MIB if run else None for run in runs]
                rows.append(
                    [name, title, *sizes, *(run["median_ms"] if run else None for run in runs)]
                )
    header = columns(
        "Workload", "Framework", "MiB, plain", "MiB, recomputing", "ms, plain", "ms, recomputing"
    )
    return Table("checkpointing", header, rows, notes)


def tabulate(report: dict[str, Any]) -> list[Table]:
    """The planned peaks of each setting, and the resident peaks and times beside the peers'."""
    results = report["workloads"]
    return [_plans_table(results), _sides_table(results, list_versions(report["versions"]))]
