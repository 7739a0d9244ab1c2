"""Forecast errors and interval coverage of the default settings."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from common import DATA, deconf, table

# At steps 1, 2 and 6.
TUMOUR = {
    0: {
        "target": (0.71, 0.76, 0.80),
        "floor": (0.67, 0.72, 0.74),
        "published R-MSN": (0.83, 0.74, 0.89),
        "best published": (0.76, 0.67, 0.79),
        "published MSM": (1.09, 1.36, 1.97),
    },
    4: {
        "target": (1.13, 0.72, 1.15),
        "floor": (1.01, 0.57, 0.94),
        "published R-MSN": (1.43, 1.28, 1.44),
        "best published": (1.32, 1.07, 1.44),
        "published MSM": (1.98, 2.47, 2.42),
    },
}
FOLDS = 10


def span(percentages: "pd.Series[float]") -> str:
    return f"{percentages.min():.1f} to {percentages.max():.1f}%"


def error_by_width(forecasts: pd.DataFrame) -> str:
    """The RMSE in the widest fifth of the next-step intervals, over that in the narrowest fifth."""
    rows = forecasts[forecasts["step"] == 1]
    fifths = pd.qcut((rows["upper"] - rows["lower"]).rank(method="first"), 5, labels=False)
    errors = ((rows["estimate"] - rows["truth"]) ** 2).groupby(fifths).mean() ** 0.5
    return f"{errors.iloc[-1] / errors.iloc[0]:.2g}"


def under_random_plans(scratch: Path, name: str, outcome: str, treatments: list[str], *options: object) -> list[str]:
    """Coverage on further patients of a simulator, under the treatments given and under coin-toss plans."""
    rng, cohort, scored = np.random.default_rng(0), scratch / name, 300
    plans: list[object] = []
    for number in range(4):
        tosses = [f"{treatment}={'/'.join(map(str, rng.integers(0, 2, 5)))}" for treatment in treatments]
        plans += ["--plan", f"random {number}: {', '.join(tosses)}"]
    sizes = ("--patients", 5000 + scored, "--counterfactual-patients", scored, "--truth-patients", 100)
    deconf("simulate", name, "-o", cohort, "--force", *sizes, *plans, *options)
    pd.read_parquet(cohort / "panel.parquet").query(f"id >= {scored}").to_parquet(scratch / "fitted.parquet")
    roles = deconf("inspect", cohort / "panel.parquet", "--json").json()["roles"]
    (scratch / "roles.toml").write_text(
        "[roles]\n" + "".join(f"{key} = {value!r}\n" for key, value in roles.items() if isinstance(value, str | list))
    )
    history = ["--no-outcome-history"] if roles["no_outcome_history"] else []
    config = ("--config", scratch / "roles.toml", "--estimators", "rmsn", *history)
    fitted = datasets.fit(scratch / "fitted.parquet", scratch / "model", *config, "--json").json()
    errors = pd.DataFrame(fitted["metrics"]["errors"]).query(f"adjustment == 'substitute' and outcome == '{outcome}'")
    asked = (cohort / "panel.parquet", "--plans", cohort / "plans.parquet")
    deconf("predict", scratch / "model", *asked, "-o", scratch / "out.parquet", "--force")
    forecasts = pd.read_parquet(scratch / "out.parquet").merge(pd.read_parquet(cohort / "truth.parquet"))
    forecasts = forecasts[forecasts["outcome"] == outcome].dropna(subset="truth")
    label = f"`simulate {' '.join(map(str, [name, *options]))}`, `{outcome}`"
    return [label, span(100 * errors["coverage"]), span(datasets.coverage(forecasts)), error_by_width(forecasts)]


def tumours(scratch: Path, intervals: list[list[str]]) -> str:
    scores: dict[str, list[float]] = {}
    times = []
    for gamma, others in TUMOUR.items():
        folder = DATA / f"tumour-gamma-{gamma}"
        fitted = datasets.fit(folder / "train.parquet", scratch / "model", *datasets.TUMOUR_ROLES, "--json")
        default, predicted = datasets.tumour_forecasts(scratch / "model", folder)
        times.append([f"γ={gamma}", f"{fitted.seconds:.0f} s, {fitted.peak_mb:.0f} MB", f"{predicted.seconds:.1f} s"])
        scores.setdefault("**default** (R-MSN with the substitute)", []).extend(datasets.tumour_scores(default))
        for name, options in {"R-MSN without it": ("--adjustment", "observed"), "MSM": ("--estimator", "msm")}.items():
            forecasts, _ = datasets.tumour_forecasts(scratch / "model", folder, *options)
            scores.setdefault(name, []).extend(datasets.tumour_scores(forecasts))
        for name, values in others.items():
            scores.setdefault(name, []).extend(values)
        errors = pd.DataFrame(fitted.json()["metrics"]["errors"]).query("estimator == 'rmsn'")
        given = span(100 * errors.query("adjustment == 'substitute'")["coverage"])
        intervals.append([f"tumour, γ={gamma}", given, span(datasets.coverage(default)), error_by_width(default)])
    header = ["", *(f"γ={gamma}, step {step}" for gamma in TUMOUR for step in (1, 2, 6))]
    rows = [[name, *(f"{value:.{2 if name in TUMOUR[0] else 3}f}" for value in row)] for name, row in scores.items()]
    return f"""### Tumour growth

100 × RMSE / 1150.35 against true counterfactuals, on the output of the Causal Transformer repository's simulator
(11,000 patients to fit, 2,000 to score). The floor knows the mechanism. Published figures are means over five other
seeds, from that repository's corrected tables. A few large tumours dominate each score.

{table(header, rows)}

{table(["", "`fit` (target: 90 s)", "`predict`, 1.1 million rows (target: 10 s)"], times)}"""


def autoregressive(scratch: Path, intervals: list[list[str]]) -> str:
    model = scratch / "model"
    datasets.fit(datasets.AUTOREGRESSIVE / "train.parquet", model, *datasets.AUTOREGRESSIVE_ROLES)
    default = datasets.autoregressive_forecasts(model, 5)
    without = datasets.autoregressive_score(datasets.autoregressive_forecasts(model, 1, "--adjustment", "observed"))
    intervals.append(["autoregressive", span(datasets.coverage(default)), "", error_by_width(default)])
    rows = [
        ["with the substitute", f"**{datasets.autoregressive_score(default):.2f}**", "1.60", "2.77"],
        ["without it", f"{without:.2f}", "", "3.02"],
    ]
    return f"""### The Time Series Deconfounder's simulation

100 × RMSE of the next outcome, for 500 test patients from the authors' simulator (γ = 0.6). Their code was scored on
its own split.

{table(["R-MSN", "deconf", "target", "the authors' code"], rows)}"""


def out_of_fold(scratch: Path, panel: pd.DataFrame, fold: "pd.Series[int]", seed: int) -> pd.DataFrame:
    parts = []
    for held_out in range(FOLDS):
        panel[fold != held_out].to_parquet(scratch / "fold.parquet")
        datasets.fit(scratch / "fold.parquet", scratch / "model", *datasets.EXTRACT_ROLES, "--seed", seed)
        treatments = ["antibiotic", "vasopressor", "ventilation"]
        parts.append(datasets.forecast_as_treated(scratch / "model", panel[fold == held_out], "stay_id", treatments, 1))
    forecasts = pd.concat(parts).rename(columns={"id": "stay_id", "origin": "time", "estimate": f"seed {seed}"})
    return forecasts.set_index(["stay_id", "time", "outcome"])[[f"seed {seed}"]]


def extract(scratch: Path) -> str:
    panel = pd.read_csv(datasets.EXTRACT).sort_values(["stay_id", "time"], ignore_index=True)
    fold = panel["subject_id"].rank(method="dense").astype(int) % FOLDS
    forecasts = pd.concat([out_of_fold(scratch, panel, fold, seed) for seed in range(3)], axis=1).reset_index()
    rows = []
    for outcome in ("mbp", "spo2", "wbc"):
        by_stay = panel.groupby("stay_id")[outcome]
        running = by_stay.transform(lambda values: values.expanding().mean())
        known = panel[["stay_id", "time"]].assign(fold=fold, last=by_stay.ffill(), mean=running, y=by_stay.shift(-1))
        known = known.dropna().merge(forecasts[forecasts["outcome"] == outcome])
        terms = np.column_stack([np.ones(len(known)), known["last"], known["mean"]])
        for held_out in range(FOLDS):
            scored = (known["fold"] == held_out).to_numpy()
            slopes = np.linalg.lstsq(terms[~scored], known["y"][~scored], rcond=None)[0]
            known.loc[scored, "regression"] = terms[scored] @ slopes
        names = ("seed 0", "seed 1", "seed 2", "last", "regression")
        errors = [np.sqrt(((known[name] - known["y"]) ** 2).mean()) for name in names]
        rows.append([f"`{outcome}`", len(known), *(f"{error:.3f}" for error in errors)])
    return f"""### Real patients

Next-step RMSE on 136 stays of the MIMIC-IV demo in 6-hour steps, pooled over {FOLDS} folds by patient, on rows that
have an earlier value. The target is to beat the last value. The regression is on the last value and the running mean.
A few stays with counts far above the rest decide `wbc`.

{table(["outcome", "forecasts", "deconf", "seed 1", "seed 2", "last value", "regression"], rows)}"""


def run(scratch: Path) -> str:
    intervals: list[list[str]] = []
    parts = [tumours(scratch, intervals), autoregressive(scratch, intervals), extract(scratch)]
    for gamma in (0, 0.6):
        intervals.append(under_random_plans(scratch, "autoregressive", "y", ["a1", "a2", "a3"], "--gamma", gamma))
    for strength in (0, 1):
        treatments = ["vasopressor", "antibiotic"]
        intervals.append(under_random_plans(scratch, "icu", "mbp", treatments, "--strength", strength))
    header = ["cohort", "treatments as given (target: 93 to 97%)", "other plans", "error, widest fifth / narrowest"]
    return (
        "\n\n".join(parts)
        + f"""

### Prediction intervals

The share of test patients' outcomes inside the 95% intervals, from the lowest step to the highest. Intervals are
calibrated under the treatments really given, and nothing guarantees them under other plans: those are the benchmark's
for the tumours, and coin tosses for the simulators, whose hidden confounder is absent at 0.

{table(header, intervals)}"""
    )
