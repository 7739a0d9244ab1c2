"""The paper's ablation of the factor model."""

from pathlib import Path
from typing import Any

from common import deconf, table
from datasets import HIDDEN, HIDDEN_ROLES

NAMES = {"lstm": "LSTM", "mlp": "MLP", "shared_head": "shared head"}


def shown(figure: dict[str, float], decimals: int, factor: int = 1) -> str:
    return f"{factor * figure['mean']:.{decimals}f} ± {factor * figure['deviation']:.{decimals}f}"


def row(cohort: str, result: Any) -> list[str]:
    return [
        cohort,
        NAMES[result["variant"]],
        shown(result["log_loss"], 3),
        shown(result["mean_p_value"], 2),
        shown(result["memory"], 1, 100),
        shown(result["dependence"], 3),
        "/".join(str(result["verdicts"].count(verdict)) for verdict in ("pass", "warn", "fail")),
    ]


def run(scratch: Path) -> str:
    cohorts: dict[str, list[object]] = {
        "the paper's simulation": ["--seeds", 10],
        "the same, `--preset paper`": ["--seeds", 3, "--preset", "paper"],
        "constant confounder": [HIDDEN / "constant.parquet", *HIDDEN_ROLES, "--seeds", 3],
    }
    rows = []
    for cohort, options in cohorts.items():
        ablation = deconf("experiment", "ablation", *options, "-o", scratch / "ablation", "--force", "--json").json()
        rows += [row(cohort, result) for result in ablation["variants"]]
    header = ["cohort", "model", "log-loss", "mean p-value", "saved by history (%)", "dependence", "pass/warn/fail"]
    return f"""
`deconf experiment ablation -o DIR` fits the factor model, one with an MLP in place of the LSTM, and one with a shared
head, and checks each on the same held-out patients. Figures are means and standard deviations over seeds. A right
model has a mean p-value of 0.5, and leaves nothing for more history to save and no dependence.

{table(header, rows)}
"""
