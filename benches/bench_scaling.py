"""How time and memory grow with patients, steps, plans, covariates and the horizon."""

from pathlib import Path

from common import Run, deconf, table

PLANS = ("--plan", "vasopressor=0", "--plan", "vasopressor=1")


def simulate(scratch: Path, patients: int, steps: int, *options: object) -> Run:
    sizes = ("--patients", patients, "--steps", steps, "--no-events", "--dropout", 0, "--counterfactual-patients", 1)
    return deconf("simulate", "icu", "-o", scratch / "cohort", "--force", *sizes, *options)


def commands(scratch: Path, patients: int, steps: int) -> dict[str, Run]:
    panel, model = scratch / "cohort" / "panel.parquet", scratch / "model"

    def out(name: str) -> tuple[object, ...]:
        return ("-o", scratch / name, "--force")

    return {
        "simulate": simulate(scratch, patients, steps),
        "inspect": deconf("inspect", panel),
        "screen": deconf("screen", panel, *out("screen")),
        "fit": deconf("fit", panel, "-o", model, "--force"),
        "check": deconf("check", model, panel),
        "augment": deconf("augment", model, panel, *out("augmented.parquet")),
        "predict": deconf("predict", model, panel, *out("out.parquet"), *PLANS),
        "effect": deconf("effect", model, panel, *out("out"), *PLANS, "--horizon", 3),
    }


def grown(small: Run, large: Run) -> str:
    return f"{large.seconds:.2f} s (× {large.seconds / small.seconds:.1f})"


def run(scratch: Path) -> str:
    panel, model = scratch / "cohort" / "panel.parquet", scratch / "model"
    base = commands(scratch, 6000, 20)
    sequences = [f"vasopressor={'/'.join(f'{number:05b}')}" for number in range(20)]
    plans = [part for sequence in sequences for part in ("--plan", sequence)]
    more_plans = {
        "predict": deconf("predict", model, panel, "-o", scratch / "out.parquet", "--force", *plans),
        "effect": deconf("effect", model, panel, "-o", scratch / "out", "--force", *plans, "--horizon", 3),
    }
    longer = deconf("fit", panel, "-o", model, "--force", "--horizon", 15)
    simulate(scratch, 6000, 20, "--extra-covariates", 100)
    wider = deconf("fit", panel, "-o", model, "--force")
    patients, steps = commands(scratch, 60000, 20), commands(scratch, 6000, 200)
    rows = [
        [
            f"`{name}`",
            f"{small.seconds:.2f} s",
            grown(small, patients[name]),
            grown(small, steps[name]),
            grown(small, more_plans[name]) if name in more_plans else "",
            f"{max(patients[name].peak_mb, steps[name].peak_mb):.0f} MB",
        ]
        for name, small in base.items()
    ]
    header = ["command", "6,000 × 20 steps", "10 × patients", "10 × steps", "10 × plans", "memory at 1.2 million rows"]
    return f"""Simulated ICU cohorts in which nobody leaves, with default settings. The targets are at most twelve times the time for
ten times the input, and 2 GB. Networks train for fewer epochs on more data, and the screen and the checks sample it.

{table(header, rows)}

On the smaller cohort, `fit` takes {grown(base["fit"], longer)} with three times the horizon, and
{grown(base["fit"], wider)} with 100 more covariates."""
