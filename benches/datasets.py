"""The roles of the outside data sets, and the scores that their authors use."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, Run, deconf

AUTOREGRESSIVE = DATA / "autoregressive"
HIDDEN = DATA / "hidden-confounder"
EXTRACT = DATA / "icu-extract" / "mimic-iv-6h.csv"

AUTOREGRESSIVE_ROLES = (
    "--id id --time time --treatments a1,a2,a3 --covariates x1,x2,x3 --outcomes y --outcome-timing after"
    " --no-outcome-history"
).split()
TUMOUR_ROLES = (
    "--id id --time time --treatments chemo,radio --outcomes volume --statics patient_type --outcome-timing before"
    " --horizon 6"
).split()
HIDDEN_ROLES = "--id id --time time --treatments a* --covariates x* --outcomes y --outcome-timing before".split()
EXTRACT_ROLES = (
    "--id stay_id --group subject_id --time time --outcome-timing before --statics age,sex"
    " --treatments antibiotic,vasopressor,ventilation --outcomes mbp,spo2,wbc"
    " --covariates heart_rate,sbp,resp_rate,temperature,creatinine,platelets,lactate"
).split()

LARGEST_TUMOUR = 1150.35


def fit(panel: Path, model: Path, *options: object, env: dict[str, str] | None = None) -> Run:
    return deconf("fit", panel, "-o", model, "--force", *options, env=env)


def forecast_as_treated(
    model: Path, panel: pd.DataFrame, unit: str, treatments: list[str], steps: int, *options: object
) -> pd.DataFrame:
    """Forecasts from every row under the treatments that followed. `panel` is sorted, with `time` from 0."""
    plans = pd.concat(
        panel[[unit, *treatments]].assign(origin=panel["time"] - step + 1, step=step, plan="given")
        for step in range(1, steps + 1)
    )
    files = [model.with_name(f"{name}.parquet") for name in ("asked", "plans", "forecasts")]
    panel.to_parquet(files[0])
    plans[plans["origin"] >= 0].rename(columns={unit: "id"}).to_parquet(files[1])
    deconf("predict", model, files[0], "--plans", files[1], "-o", files[2], "--force", *options)
    return pd.read_parquet(files[2])


def autoregressive_forecasts(model: Path, steps: int, *options: object) -> pd.DataFrame:
    """The test patients' forecasts, with what happened as `truth`."""
    test = pd.read_parquet(AUTOREGRESSIVE / "test.parquet")
    forecasts = forecast_as_treated(model, test, "id", ["a1", "a2", "a3"], steps, *options)
    forecasts["time"] = forecasts["origin"] + forecasts["step"] - 1
    return forecasts.merge(test[["id", "time", "y"]].rename(columns={"y": "truth"}))


def autoregressive_score(forecasts: pd.DataFrame) -> float:
    scored = forecasts[(forecasts["step"] == 1) & forecasts["time"].between(1, 27)]
    return float(100 * np.sqrt(((scored["estimate"] - scored["truth"]) ** 2).groupby(scored["time"]).mean().mean()))


def tumour_forecasts(model: Path, folder: Path, *options: object) -> tuple[pd.DataFrame, Run]:
    """The scored forecasts of a tumour set's plans, with `truth` and `weight`."""
    out = model.with_name("forecasts.parquet")
    plans = ("--plans", folder / "plans.parquet")
    run = deconf("predict", model, folder / "test.parquet", *plans, "-o", out, "--force", *options)
    return pd.read_parquet(out).merge(pd.read_parquet(folder / "truth.parquet")), run


def tumour_scores(forecasts: pd.DataFrame) -> list[float]:
    """At steps 1, 2 and 6."""
    by_step = [forecasts[forecasts["step"] == step] for step in (1, 2, 6)]
    squares = [np.average((rows["estimate"] - rows["truth"]) ** 2, weights=rows["weight"]) for rows in by_step]
    return [100 * float(np.sqrt(square)) / LARGEST_TUMOUR for square in squares]


def coverage(forecasts: pd.DataFrame) -> "pd.Series[float]":
    """By step, in percent."""
    inside = forecasts["truth"].between(forecasts["lower"], forecasts["upper"])
    return 100 * inside.groupby(forecasts["step"]).mean()
