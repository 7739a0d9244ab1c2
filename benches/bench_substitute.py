"""What the substitute recovers of a hidden confounder, and what it does for the MSM's coefficients."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from common import deconf, table

TRUE_EFFECTS = np.array([-0.5, 0.3, -0.2, 0.4, 0.0])
CONFOUNDERS = {"constant": "constant", "slow": "slow (0.95)", "fast": "fast (0.7)", "absent": "absent"}


def run(scratch: Path) -> str:
    rows = []
    for name, label in CONFOUNDERS.items():
        panel, model = datasets.HIDDEN / f"{name}.parquet", scratch / "model"
        fitted = datasets.fit(panel, model, *datasets.HIDDEN_ROLES, "--estimators", "msm", "--json").json()
        deconf("augment", model, panel, "-o", scratch / "augmented.parquet", "--force")
        augmented = pd.read_parquet(scratch / "augmented.parquet")
        coefficients = pd.DataFrame(fitted["metrics"]["coefficients"]).query("step == 1").groupby("adjustment")
        errors = coefficients["estimate"].apply(lambda estimates: np.abs(estimates - TRUE_EFFECTS).mean())
        correlation = "" if name == "absent" else f"{abs(augmented['z1'].corr(augmented['u'])):.3f}"
        verdict = fitted["checks"]["verdict"]
        rows.append([label, correlation, f"{errors['observed']:.3f}", f"{errors['substitute']:.3f}", verdict])
    header = ["hidden confounder", "correlation of the substitute with it", "MSM error without", "with it", "verdict"]
    return f"""5,000 simulated patients by 24 steps, with five treatments that share a hidden confounder, whose correlation from
step to step is in brackets. The error is the mean absolute error of the MSM's five next-step coefficients (true sizes
0 to 0.5). The targets, for the constant confounder, are a correlation of 0.9 and an error of 0.12.

{table(header, rows)}"""
