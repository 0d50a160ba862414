"""The targets of recomputation, and the tables that hold measurements against them."""

from dataclasses import dataclass
from typing import Any

from workloads.table import markdown, number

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
    """A row of the report. Plans and runs are by side: "baseline", a setting or a peer.

    A setting that has no plan was refused.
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


def _mib(size: int) -> str:
    return number(size / MIB)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _plans_table(results: dict[str, Any]) -> str:
    header = ["Workload", "Setting", "Planned", "Resident", "Lower bound", "Over it", "Planning"]
    rows = [[*header, "Peak (at most)", "Time (at most)", "Targets"]]

    def figures(result: dict[str, Any], side: str) -> list[str]:
        plan = result["plans"][side]
        peak, bound = plan["peak_bytes"], plan["lower_bound_bytes"]
        sizes = map(_mib, (peak, result["runs"][side]["resident_bytes"], bound))
        return [*sizes, _percent(peak / bound - 1), number(plan["planning_ms"], " ms")]

    for name, result in results.items():
        rows.append([name, "baseline", *figures(result, "baseline"), "", "", ""])
        for row in result["rows"]:
            cells, share, ratio = ["-"] * 5, "-", "-"
            if row["setting"] in result["plans"]:
                cells = figures(result, row["setting"])
                share, ratio = _percent(row["peak_share"]), number(row["time_ratio"], "x")
            cells.append(f"{share} ({row['max_peak_share']:.0%})")
            cells.append(f"{ratio} ({row['max_time_ratio']}x)")
            verdict = f"missed: {', '.join(row['missed'])}" if row["missed"] else "met"
            rows.append([name, row["setting"], *cells, verdict])
    return markdown(rows)


def _sides_table(results: dict[str, Any]) -> str:
    rows = [["Workload", "Side", "Resident", "Recomputing", "Peak", "ms", "Recomputing", "Time"]]
    for name, result in results.items():
        pairs = {f"Oarlock, {r['setting']}": ("baseline", r["setting"]) for r in result["rows"]}
        pairs |= {title: (peer, f"{peer}-checkpointed") for peer, title in PEERS.items()}
        for title, sides in pairs.items():
            runs = [result["runs"].get(side) for side in sides]
            if not any(runs):
                continue
            sizes = [_mib(run["resident_bytes"]) if run else "-" for run in runs]
            times = [number(run["median_ms"]) if run else "-" for run in runs]
            share = ratio = "-"
            if all(runs):
                share = _percent(runs[1]["resident_bytes"] / runs[0]["resident_bytes"])
                ratio = number(runs[1]["median_ms"] / runs[0]["median_ms"], "x")
            rows.append([name, title, *sizes, share, *times, ratio])
    return markdown(rows)


def render(report: dict[str, Any]) -> str:
    results = report["workloads"]
    refusals = [
        f"{name}, {setting}: {message}"
        for name, result in results.items()
        for setting, message in result["refusals"].items()
    ]
    versions = ", ".join(f"{package} {v}" for package, v in report["versions"].items())
    legend = (
        "Sizes are MiB, without weights, optimizer state and inputs. Times are medians of one\n"
        "training step. Peak and Time are relative to the same framework without recomputation.\n"
        f"{report['machine']}.\n{versions}."
    )
    return "\n\n".join([_plans_table(results), *refusals, _sides_table(results), legend])
