"""The screen: accuracy on TCDF's benchmarks and on simulated panels, and speed."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from common import DATA, TORCH_BASELINE, deconf, measure, table
from numpy.typing import NDArray

Array = NDArray[np.float64]

LINKS: list[Callable[[Array], Array]] = [
    lambda x: x,
    lambda x: 1.5 * np.tanh(1.5 * x),
    lambda x: 1.4 * np.sin(1.5 * x),
    lambda x: 1.5 * (np.abs(x) - 0.8),
    lambda x: 0.8 * (np.minimum(x * x, 6) - 1),
    lambda x: 1.7 * (np.maximum(x, 0) - 0.4),
    lambda x: np.sign(x - 0.3),
]
LONGEST_DELAY = 8
ROLES = ["--id", "id", "--time", "time", "--covariates", "x*"]
SEEDS = range(5)


@dataclass
class Design:
    """A random graph over patients' series, each of which has up to `parents` causes besides its own past."""

    patients: int = 1000
    series: int = 12
    binary: int = 2
    parents: int = 3
    steps: tuple[int, int] = (5, 50)
    missing: float = 0.3
    memory: tuple[float, float] = (0.2, 0.6)

    def write(self, folder: Path, seed: int) -> tuple[Path, Path]:
        """Writes the panel and its true edges. Every stay starts after an unrecorded run-in."""
        rng = np.random.default_rng(seed)
        run_in, longest = 3 * LONGEST_DELAY, self.steps[1]
        memory = rng.uniform(*self.memory, self.series)
        causes = [
            [
                (cause, int(rng.integers(1, LONGEST_DELAY + 1)), rng.choice([-1, 1]) * rng.uniform(0.4, 0.8), link)
                for cause in rng.permutation(np.delete(np.arange(self.series), effect))[
                    : rng.integers(self.parents + 1)
                ]
                for link in [LINKS[0 if cause < self.binary else rng.integers(len(LINKS))]]
            ]
            for effect in range(self.series)
        ]
        values = np.zeros((run_in + longest, self.series, self.patients))
        for step in range(LONGEST_DELAY, run_in + longest):
            for effect in range(self.series):
                drive = memory[effect] * values[step - 1, effect]
                for cause, delay, weight, link in causes[effect]:
                    drive += (1 - memory[effect] / 2) * weight * link(values[step - delay, cause])
                if effect < self.binary:
                    values[step, effect] = np.sign(2 * drive + rng.logistic(size=self.patients))
                else:
                    values[step, effect] = drive + 0.7 * rng.standard_normal(self.patients)
        values[:, : self.binary] = values[:, : self.binary] > 0
        values[rng.random(values.shape) < self.missing] = np.nan
        lengths = rng.integers(self.steps[0], longest + 1, self.patients)
        patient, time = np.nonzero(np.arange(longest) < lengths[:, None])
        panel = pd.DataFrame(values[run_in + time, :, patient], columns=[f"x{index}" for index in range(self.series)])
        panel.assign(id=patient, time=time).to_parquet(folder / "panel.parquet")
        edges = [(f"x{index}", f"x{index}", 1) for index in range(self.series)]
        edges += [(f"x{cause}", f"x{effect}", delay) for effect, own in enumerate(causes) for cause, delay, *_ in own]
        pd.DataFrame(edges, columns=["cause", "effect", "delay"]).to_csv(folder / "truth.csv", index=False)
        return folder / "panel.parquet", folder / "truth.csv"


PANELS = {
    "1,000 patients, 12 series": Design(),
    "200 patients": Design(patients=200),
    "5,000 patients, 25 series": Design(patients=5000, series=25),
    "stays of 2 to 15 steps": Design(patients=3000, steps=(2, 15)),
    "slow series (0.7 to 0.95)": Design(memory=(0.7, 0.95)),
    "60% missing": Design(missing=0.6),
}
INDEPENDENT = {
    "1,000 patients, 12 series": Design(parents=0),
    "100 patients, 25 series": Design(parents=0, patients=100, series=25),
    "near random walks (0.95 to 1)": Design(parents=0, memory=(0.95, 1.0)),
}


def write_many_causes(folder: Path, seed: int) -> tuple[Path, Path]:
    """One series of 4,000 steps: 25 columns share a factor, and 20 of them drive the last."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(1, 2, (25, 1)) * rng.standard_normal(4000) + rng.standard_normal((25, 4000))
    values[24, 1:] += rng.uniform(0.3, 0.8, 20) @ values[:20, :-1]
    pd.DataFrame(values.T).add_prefix("x").to_parquet(folder / "series.parquet")
    rows = [(f"x{cause}", "x24", 1) for cause in range(20)]
    pd.DataFrame(rows, columns=["cause", "effect", "delay"]).to_csv(folder / "truth.csv", index=False)
    return folder / "series.parquet", folder / "truth.csv"


def score(scratch: Path, data: Path, truth: Path, *flags: str) -> Any:
    return deconf("screen", data, "--truth", truth, "-o", scratch / "graph", "--force", "--json", *flags).json()[
        "truth"
    ]


def summary(scores: list[Any]) -> list[str]:
    """Mean F1 with and without self-links, and the share of right delays over all true edges found."""
    found = sum(each["true_positives"] for each in scores)
    right = sum(each["true_positives"] * (each["delay_accuracy"] or 0) for each in scores)
    f1, between = mean(each["f1"] for each in scores), mean(each["without_self_links"]["f1"] for each in scores)
    return [f"{f1:.3f}", f"{between:.3f}", f"{right / found:.1%}"]


def benchmarks(scratch: Path) -> str:
    targets = {
        ("finance", "paper"): "F1 within 0.05 of 0.654",
        ("finance", "default"): "F1 0.85; 95% of delays",
        ("fmri", "paper"): "F1 within 0.05 of 0.596",
        ("fmri", "default"): "F1 0.65; 0.39 without self-links",
    }
    rows = []
    for (family, preset), target in targets.items():
        files = sorted((DATA / "discovery").glob(f"{family}-*.csv.gz"))
        truths = [file.with_name(file.name.replace(".csv.gz", "-truth.csv")) for file in files]
        pairs = list(zip(files, truths, strict=True))
        first, *others = (
            summary([score(scratch, *pair, "--series", "--preset", preset, "--seed", str(seed)) for pair in pairs])
            for seed in SEEDS
        )
        rows.append([f"{family} ({len(files)})", preset, *first, ", ".join(each[0] for each in others), target])
    return table(["sets", "preset", "F1", "without self-links", "right delays", "F1, seeds 1 to 4", "target"], rows)


def panels(scratch: Path) -> str:
    def scores(design: Design) -> list[Any]:
        return [score(scratch, *design.write(scratch, seed), *ROLES) for seed in SEEDS]

    linked = [[name, *summary(scores(design))] for name, design in PANELS.items()]
    many = [score(scratch, *write_many_causes(scratch, seed), "--series") for seed in SEEDS]
    linked.append(["one complete series: 25 share a factor, and 20 drive one linearly", *summary(many)])
    independent = [
        [
            name,
            sum(each["false_positives"] for each in scores(design)),
            len(SEEDS) * design.series * (design.series - 1),
        ]
        for name, design in INDEPENDENT.items()
    ]
    return "\n\n".join(
        [
            table(["panel (target: F1 0.9)", "F1", "without self-links", "right delays"], linked),
            table(["independent series (target: next to none)", "false edges", "of pairs"], independent),
        ]
    )


def speed(scratch: Path) -> str:
    def best(*arguments: object) -> float:
        return min(deconf("screen", *arguments, "-o", scratch / "graph", "--force").seconds for _ in range(3))

    finance = DATA / "discovery" / "finance-20_1A.csv.gz"
    torch = 25 * json.loads(measure(sys.executable, TORCH_BASELINE).stdout)["tcdf_target_s"]
    paper, default = (best(finance, "--series", "--threads", 2, "--preset", preset) for preset in ["paper", "default"])
    deconf("simulate", "icu", "--patients", 6000, "--extra-covariates", 19, "-o", scratch / "icu")
    cohort = scratch / "icu" / "panel.parquet"
    screen, fit = best(cohort), deconf("fit", cohort, "-o", scratch / "model").seconds
    rows = [
        ["finance set, PyTorch, 25 networks", f"{torch:.1f}", "", ""],
        ["finance set, `--preset paper`", f"{paper:.2f}", f"{torch / paper:.0f} times as fast", "15, aiming at 30"],
        ["finance set, default", f"{default:.2f}", f"{torch / default:.0f} times as fast", ""],
        ["6,000 patients by 25 covariates, default `fit`", f"{fit:.1f}", "", ""],
        ["the same panel, `screen`", f"{screen:.2f}", f"{screen / fit:.0%} of the fit", "at most 33%"],
    ]
    return table(["job", "seconds", "ratio", "target"], rows)


def run(scratch: Path) -> str:
    return f"""F1 is over pairs of cause and effect, averaged over sets. The finance sets are S. Kleinberg's and the fMRI
sets are Smith et al.'s NetSim, as distributed with TCDF. The default method was developed on these files. The fMRI
truth gives every link a delay of 1, though most act within a step.

{benchmarks(scratch)}

Simulated panels, five random graphs each. A series has up to three causes besides its own past, through lines,
steps, squares, sines and other curves, at delays of 1 to 8. Two series are binary. Unless a row says otherwise, 30% of
the values are missing and stays last 5 to 50 steps. The numbers in brackets are each series' weight on its last value.

{panels(scratch)}

Times are those of the whole command, the best of three for `screen`. PyTorch's is for training alone.

{speed(scratch)}"""
