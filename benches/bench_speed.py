"""The time of each command, beside PyTorch in the same run."""

import json
import statistics
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from common import TORCH_BASELINE, deconf, measure, table

TRAIN, ROLES = datasets.AUTOREGRESSIVE / "train.parquet", datasets.AUTOREGRESSIVE_ROLES
BASELINE_ROWS = 32 * 128 * 25


def torch_epoch() -> float:
    script = "import torch, torch_baseline; torch.set_num_threads(2); print(torch_baseline.factor_epoch())"
    env = {"PYTHONPATH": str(TORCH_BASELINE.parent)}
    return min(float(measure(sys.executable, "-c", script, env=env).stdout) for _ in range(3))


def factor_epoch(scratch: Path, *options: object, env: dict[str, str] | None = None) -> float:
    """The time that 20 more epochs take, validation included, scaled to the baseline's rows."""
    seconds = []
    for epochs in (2, 22):
        (scratch / "epochs.toml").write_text(f"estimators = []\n[factor]\ndraws = 2\nnetwork.epochs = {epochs}")
        config = ("--preset", "paper", "--config", scratch / "epochs.toml", *options)
        seconds.append(min(datasets.fit(TRAIN, scratch / "paper", *ROLES, *config, env=env).seconds for _ in range(3)))
    rows = json.loads((scratch / "paper" / "metrics.json").read_text())["splits"][0]["rows"]
    return float((seconds[1] - seconds[0]) / 20 * BASELINE_ROWS / rows)


def paper_sized(scratch: Path) -> tuple[object, ...]:
    """6,256 patients with 25 covariates, 3 treatments and 3 outcomes; up to 50 steps, and 12 on average."""
    sizes = ("--patients", 6256, "--steps", 50, "--no-events", "--dropout", 0, "--extra-covariates", 25)
    deconf("simulate", "icu", "-o", scratch / "cohort", *sizes, "--counterfactual-patients", 1)
    roles = deconf("inspect", scratch / "cohort" / "panel.parquet", "--json").json()["roles"]
    panel, rng = pd.read_parquet(scratch / "cohort" / "panel.parquet"), np.random.default_rng(0)
    panel = panel[panel["time"] < (2 + rng.geometric(1 / 10, 6256))[panel["id"]]]
    outcomes = [*roles["outcomes"], *roles["covariates"]][:3]
    covariates = [name for name in roles["covariates"] if name not in outcomes][:25]
    panel = panel.assign(**{name: panel[name].mask(rng.random(len(panel)) < 0.3) for name in covariates})
    panel[["id", "time", *roles["treatments"], *outcomes, *covariates]].to_csv(scratch / "sized.csv", index=False)
    lists = {"--treatments": roles["treatments"][:3], "--outcomes": outcomes, "--covariates": covariates}
    flags = [part for flag, names in lists.items() for part in (flag, ",".join(names))]
    return ("--id", "id", "--time", "time", "--outcome-timing", "before", *flags)


def one_patient(scratch: Path) -> float:
    pd.read_csv(scratch / "sized.csv").query("id == 0").to_csv(scratch / "one.csv", index=False)
    command = ("predict", scratch / "sized", scratch / "one.csv", "-o", scratch / "one-out.csv", "--force")
    plans = ("--plan", "vasopressor=0", "--plan", "vasopressor=1")
    return statistics.median(deconf(*command, *plans).seconds for _ in range(11))


def run(scratch: Path) -> str:
    torch, epoch = torch_epoch(), factor_epoch(scratch)
    single = factor_epoch(scratch, "--threads", 1)
    avx2 = factor_epoch(scratch, env={"DECONF_SIMD": "avx2"})
    paper = datasets.fit(TRAIN, scratch / "model", *ROLES, "--preset", "paper", "--horizon", 1)
    epochs = [
        ["PyTorch, two threads", f"{torch:.3f}", "", ""],
        ["deconf, two threads", f"{epoch:.3f}", f"{torch / epoch:.1f} times as fast as PyTorch", "5"],
        ["one thread", f"{single:.3f}", f"two are {single / epoch:.2f} times as fast", "1.7"],
        ["two threads, `DECONF_SIMD=avx2`", f"{avx2:.3f}", f"{torch / avx2:.1f} times as fast as PyTorch", ""],
    ]
    sized = paper_sized(scratch)
    runs = [
        ("`demo`", deconf("demo", "-o", scratch / "demo"), "15 s"),
        ("`fit`, autoregressive data (110,000 rows)", datasets.fit(TRAIN, scratch / "model", *ROLES), "15 s"),
        (
            "`fit`, 6,256 patients by 12 steps on average, 25 covariates (30% missing), 3 outcomes",
            datasets.fit(scratch / "sized.csv", scratch / "sized", *sized),
            "30 s",
        ),
        (
            "`fit --tune 50`, autoregressive",
            datasets.fit(TRAIN, scratch / "model", *ROLES, "--tune", 50),
            "300 s",
        ),
        ("`fit --preset paper --horizon 1`, autoregressive", paper, f"36 PyTorch epochs ({36 * torch:.1f} s), 500 MB"),
    ]
    commands = [[name, f"{done.seconds:.1f} s", f"{done.peak_mb:.0f} MB", target] for name, done, target in runs]
    commands.append(["`predict`, one patient, with start-up", f"{1000 * one_patient(scratch):.0f} ms", "", "100 ms"])
    return f"""One training epoch of the paper's factor model: 128 units, batches of 128, 102,400 rows, the best of three runs.
deconf's time includes its validation pass. PyTorch uses the widest vectors that the processor has.

{table(["implementation", "seconds", "ratio", "target"], epochs)}

Whole commands, with default settings but for those shown. The authors' code takes 397 s and 755 MB for the work of
`--preset paper`, and their search 3 to 4 hours on a GPU.

{table(["command", "time", "peak memory", "target"], commands)}"""
