"""How long it takes to read, validate and summarise a panel, by size and format."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from common import deconf, measure, table

ROLES = "--id id --time time --treatments a* --outcomes x0 --outcome-timing before --covariates x* --statics sex"
STEPS = 20

# The same job in polars: read, sort, check the steps, and describe each column.
PEER = """
import sys, polars as pl
panel = (pl.read_csv if sys.argv[1].endswith("csv") else pl.read_parquet)(sys.argv[1]).sort("id", "time")
assert panel.select((pl.col("time").diff().over("id") == 1).all()).item()
panel.describe()
"""


def cohort(units: int) -> pl.DataFrame:
    rng, rows = np.random.default_rng(1), units * STEPS
    columns = {"id": np.arange(rows) // STEPS + 30_000_000, "time": np.arange(rows) % STEPS}
    columns["sex"] = np.repeat(rng.choice(["F", "M"], units), STEPS)
    for index in range(3):
        columns[f"a{index}"] = rng.binomial(1, 0.3, rows)
    for index in range(24):
        values = rng.lognormal(3, 0.2 + 0.03 * index, rows).round(2)
        columns[f"x{index}"] = np.where(rng.random(rows) < 0.5 * (index % 2), np.nan, values)
    return pl.DataFrame(columns).fill_nan(None)


def run(scratch: Path) -> str:
    large = cohort(60_000)
    cases = [
        ("CSV", "csv", large.head(STEPS)),
        ("CSV", "csv", large.head(120_000)),
        ("CSV", "csv", large),
        ("Parquet", "parquet", large),
        ("Parquet, rows shuffled", "parquet", large.sample(fraction=1, shuffle=True, seed=1)),
    ]
    rows = []
    for label, ending, panel in cases:
        path = scratch / f"panel.{ending}"
        (panel.write_csv if ending == "csv" else panel.write_parquet)(path)
        own = min((deconf("inspect", path, *ROLES.split()) for _ in range(3)), key=lambda run: run.seconds)
        peer = min(measure(sys.executable, "-c", PEER, path).seconds for _ in range(3))
        rows.append([label, f"{panel.height:,}", f"{own.seconds:.3f}", f"{own.peak_mb:.0f}", f"{peer:.3f}"])
    method = (
        f"`deconf inspect` on a panel of 30 columns and {STEPS} steps a unit, the best of three runs with start-up "
        f"included. Beside it, a Python script with polars {pl.__version__} that reads, sorts, checks the steps and "
        "describes the columns."
    )
    return f"{method}\n\n" + table(["file", "rows", "seconds", "peak MB", "polars, seconds"], rows)
