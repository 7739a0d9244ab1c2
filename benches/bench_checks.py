"""False alarms and detections of the checks, over simulated cohorts."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common import deconf, table
from datasets import HIDDEN, HIDDEN_ROLES, fit

FAULTS = {
    "untrained": "[factor.network]\nepochs = 0\n",
    "overfitted": "[factor.network]\nunits = 64\nhead_units = 64\ndropout = 0.0\nweight_decay = 0.0\n"
    "epochs = 120\npatience = 0\nbatch = 32\n",
    "memoryless": '[factor]\nmemory = "mlp"\n',
}


@dataclass
class Case:
    """Cohorts of one kind, and the check that should give the first reason for their verdict."""

    name: str
    cohorts: int
    simulate: str
    target: str
    reason: str | None = None
    fault: str | None = None
    found: list[Any] = field(default_factory=list)

    def row(self) -> list[object]:
        verdicts = Counter(checks["verdict"] for checks in self.found)
        first_reasons = Counter(checks["reasons"][0] for checks in self.found if checks["reasons"])
        hits = first_reasons[self.reason] if self.reason else first_reasons.total()
        return [
            self.name,
            self.cohorts,
            "/".join(str(verdicts[verdict]) for verdict in ("pass", "warn", "fail")),
            ", ".join(f"{reason} {count}" for reason, count in first_reasons.most_common()) or "none",
            f"{hits / self.cohorts:.0%}",
            self.target,
        ]


def cases() -> list[Case]:
    alarms, caught = "at most 10%", "at least 90%"
    return [
        Case("linear, no hidden confounder", 50, "linear --strength 0", alarms),
        Case("non-linear, none", 25, "linear --strength 0 --nonlinearity 1", alarms),
        Case("ICU, none", 25, "icu --strength 0", alarms),
        Case("linear, none, 1,000 patients", 25, "linear --strength 0 --patients 1000", alarms),
        Case("linear, none, 50,000 patients", 2, "linear --strength 0 --patients 50000", alarms),
        Case("tumour, none", 10, "tumour --patients 2000", alarms),
        Case("autoregressive, none", 10, "autoregressive --gamma 0", alarms),
        Case("slow confounder", 25, "linear --persistence 0.95", caught, "dependence"),
        Case("fast confounder", 25, "linear --persistence 0.7", caught, "dependence"),
        Case("slow, 1,000 patients", 20, "linear --persistence 0.95 --patients 1000", "", "dependence"),
        Case("slow, loadings of mixed sign", 10, "linear --loadings 1.2,-1,0.8,-1,1.2", "", "dependence"),
        Case("constant confounder", 10, "linear --persistence 1", "", "dependence"),
        Case("untrained model", 10, "linear --persistence 1 --patients 2000", "caught", "fit", "untrained"),
        Case("overfitted model", 10, "linear --persistence 1 --patients 700", "caught", "overfitting", "overfitted"),
        Case("memoryless model", 10, "linear --persistence 1 --patients 2000", "caught", "memory", "memoryless"),
        Case("linear, none, 150 patients", 10, "linear --strength 0 --patients 150", "never a pass", "size"),
    ]


def checked(panel: Path, scratch: Path, *options: object) -> Any:
    fit(panel, scratch / "model", *options, "--no-screen", "--estimators")
    return json.loads((scratch / "model" / "checks.json").read_text())


def run(scratch: Path) -> str:
    results, config, seed = cases(), scratch / "fault.toml", 0
    for case in results:
        config.write_text(FAULTS[case.fault] if case.fault else "")
        for _ in range(case.cohorts):
            seed += 1
            options = ["--seed", seed, "--counterfactual-patients", 0, "-o", scratch / "cohort", "--force"]
            deconf("simulate", *case.simulate.split(), *options)
            case.found.append(
                checked(scratch / "cohort" / "panel.parquet", scratch, "--config", config, "--seed", seed)
            )
    files = []
    for name in ("absent", "constant", "slow", "fast"):
        checks = checked(HIDDEN / f"{name}.parquet", scratch, *HIDDEN_ROLES)
        dependence = checks["dependence"]
        mean_p_value = checks["predictive"]["mean_p_value"]
        files.append([name, checks["verdict"], f"{dependence['typical_correlation']:.3f}", f"{mean_p_value:.2f}"])
    header = ["case", "cohorts", "pass/warn/fail", "first reason", "rate", "target"]
    return f"""
Each cohort has its own seed and, unless stated, 5,000 patients and default settings. Without a hidden confounder the
rate counts every verdict but a pass. Otherwise it counts verdicts whose first reason is the right one. The three
faulty models are fitted under a constant confounder: with no epochs, with 120 epochs of a large network and no
dropout or early stopping, and with an MLP in place of the LSTM.

{table(header, (case.row() for case in results))}

On the four hidden-confounder files:

{table(["file", "verdict", "typical correlation left", "mean predictive p-value"], files)}
"""
