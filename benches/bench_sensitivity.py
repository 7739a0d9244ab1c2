"""Hidden confounding: the negative-control correction, its coverage and failures, and the bounds."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from common import DATA, deconf, table

TRUTH = {"a1": -0.5, "a2": 0.3, "a3": -0.2, "a4": 0.4}
ROLES = "--id id --time time --treatments a* --covariates x* --outcomes y --outcome-timing"
NO_FORECASTS = ["--force", "--estimators"]
CONTROL = "--negative-control a5"
SMALL = "--patients 1000 --steps 12 --persistence 0.7"
COHORTS, FEW_COHORTS = 200, 20
MIXED = "--loadings 1.2,-1,0.8,-1,1.2"
THREE = "--effects -0.5,0.3,0 --loadings 1.2,1,1.2"
FOUR = "--effects -0.5,0.3,-0.2,0 --loadings 1.2,1,0.8,1.2"
TWO_IDLE = "--effects -0.5,0.3,-0.2,0,0"
T = TypeVar("T")


def effect(folder: Path, panel: Path, flags: str) -> Any:
    arguments = [folder / "model", panel, "-o", folder / "effects", "--force", "--json", "--threads", 1]
    return deconf("effect", *arguments, *flags.split()).json()


def simulate(folder: Path, seed: int, flags: str, cohort: str = "linear", substitutes: int = 0) -> Any:
    """Simulates a cohort and fits it. Returns the truth."""
    common = ["--force", "--json", "--seed", seed, "--counterfactual-patients", 0]
    truth = deconf("simulate", cohort, "-o", folder / "cohort", *common, *flags.split()).json()
    deconf("fit", panel_in(folder), "-o", folder / "model", "--substitutes", substitutes, *NO_FORECASTS)
    return truth


def panel_in(folder: Path) -> Path:
    return folder / "cohort" / "panel.parquet"


def over_seeds(scratch: Path, count: int, one: Callable[[Path, int], T]) -> list[T]:
    def in_folder(seed: int) -> T:
        (scratch / str(seed)).mkdir(exist_ok=True)
        return one(scratch / str(seed), seed)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(in_folder, range(count)))


def simulated(scratch: Path, count: int, cohort: str, flags: str) -> list[Any]:
    def one(folder: Path, seed: int) -> Any:
        simulate(folder, seed, f"{SMALL} {cohort}")
        return effect(folder, panel_in(folder), flags)

    return over_seeds(scratch, count, one)


def differences(effects: Any, estimator: str, adjustment: str, outcome: str = "y") -> dict[str, Any]:
    wanted = (estimator, adjustment, outcome, "difference")
    return {
        own["plan"].removesuffix("=1"): own
        for own in effects["estimates"]
        if (own["estimator"], own["adjustment"], own["outcome"], own["measure"]) == wanted
    }


def errors(effects: Any, estimator: str, adjustment: str) -> list[float]:
    found = differences(effects, estimator, adjustment)
    return [found[name]["estimate"] - truth for name, truth in TRUTH.items() if name in found]


def next_step(effects: Any) -> Any:
    return effects["sensitivity"]["leftover"]["outcomes"][0]


def status(effects: Any) -> str:
    return str(next_step(effects)["correction"]["status"])


def accuracy(scratch: Path) -> str:
    methods = [("crude", "none"), ("tmle", "observed"), ("tmle", "substitute"), ("residual", "negative_control")]

    def row(name: str, panel: Path) -> list[object]:
        effects = effect(scratch, panel, CONTROL)
        return [name, *(f"{np.abs(errors(effects, *method)).mean():.3f}" for method in methods), status(effects)]

    rows = []
    for name in ("constant", "slow", "fast", "absent"):
        panel = DATA / "hidden-confounder" / f"{name}.parquet"
        deconf("fit", panel, "-o", scratch / "model", *ROLES.split(), "before", *NO_FORECASTS)
        rows.append(row(f"{name}.parquet", panel))
    variants = {"mixed signs": MIXED, "non-linear": "--nonlinearity 1", "both": f"{MIXED} --nonlinearity 1"}
    for name, flags in variants.items():
        simulate(scratch, 0, flags, substitutes=1)
        rows.append(row(f"simulated, φ = 0.95, {name}", panel_in(scratch)))
    header = ["data", "crude", "adjusted", "with the substitute", "corrected (target: 0.03)", "status"]
    return (
        "Mean absolute error of four next-step effects of sizes 0.2 to 0.5, with `a5` as the negative control. "
        "Each cohort has 5,000 patients by 24 steps, and settings are the defaults.\n\n" + table(header, rows)
    )


def coverage_row(name: str, runs: list[tuple[dict[str, Any], dict[str, float]]]) -> list[object]:
    """`runs` has each cohort's corrected estimates and true effects."""
    pairs = [(own, truth[treatment]) for found, truth in runs for treatment, own in found.items()]
    missed = [own["estimate"] - truth for own, truth in pairs]
    covered = np.mean([own["lower"] <= truth <= own["upper"] for own, truth in pairs])
    corrected = sum(bool(found) for found, _ in runs)
    return [name, f"{corrected} of {len(runs)}", f"{np.mean(missed):+.3f}", f"{np.std(missed):.3f}", f"{covered:.1%}"]


def coverage(scratch: Path) -> str:
    def icu(folder: Path, seed: int) -> tuple[dict[str, Any], dict[str, float]]:
        truth = simulate(folder, seed, "--patients 1500 --persistence 0.7", "icu")["next_step"]
        effects = effect(
            folder, panel_in(folder), "--negative-control antacid --outcomes mbp --after-event hypothetical"
        )
        true_effects = {own["treatment"]: own["difference"] for own in truth if own["outcome"] == "mbp"}
        return differences(effects, "residual", "negative_control", "mbp"), true_effects

    rows = []
    for name, flags in {"linear": "", "mixed signs, non-linear": f"{MIXED} --nonlinearity 1"}.items():
        runs = simulated(scratch, COHORTS, flags, CONTROL)
        rows.append(coverage_row(name, [(differences(run, "residual", "negative_control"), TRUTH) for run in runs]))
    rows.append(coverage_row("ICU, 1,500 patients (mmHg)", over_seeds(scratch, COHORTS // 2, icu)))
    header = ["cohorts", "corrected", "mean error", "its deviation", "95% intervals cover (target: 92 to 98%)"]
    return (
        "Coverage of the corrected effects. From here on φ is 0.7, the models have no substitutes, and a linear cohort "
        "has 1,000 patients by 12 steps.\n\n" + table(header, rows)
    )


def failures(scratch: Path) -> str:
    cases = [
        ("no hidden confounder", "--strength 0", CONTROL),
        ("two hidden factors", "--second-loadings 1,1,0,-1,-1", CONTROL),
        ("a weak control", "--loadings 1.2,1,0.8,1,0.1", CONTROL),
        ("two controls, one with an effect", "", "--negative-control a4,a5"),
        ("two treatments", "--effects -0.5,0 --loadings 1.2,1.2", "--negative-control a2"),
        ("a1 prompts a2, of three treatments", f"{THREE} --prompting 0.5", "--negative-control a3"),
        ("the same, with the pair named", f"{THREE} --prompting 0.5", "--negative-control a3 --prompts a1:a2"),
        ("a1 prompts a2, of four", f"{FOUR} --prompting 1", "--negative-control a4"),
        ("the same, with the pair named", f"{FOUR} --prompting 1", "--negative-control a4 --prompts a1:a2"),
        ("a1 prompts a2, of five", "--prompting 1", CONTROL),
        ("the same, with the pair named", "--prompting 1", f"{CONTROL} --prompts a1:a2"),
        ("the control has a confounder of its own", "--control-confounding 0.6", CONTROL),
        ("the same, with a second control", f"--control-confounding 0.6 {TWO_IDLE}", "--negative-control a4,a5"),
    ]
    rows = []
    for name, cohort, flags in cases:
        runs = simulated(scratch, FEW_COHORTS, cohort, flags)
        statuses = ", ".join(f"`{own}` {count}" for own, count in Counter(map(status, runs)).most_common())
        cells = []
        for method in [("tmle", "observed"), ("residual", "negative_control")]:
            missed = [error for run in runs for error in errors(run, *method)[:2] if len(errors(run, *method)) > 1]
            cells.append(f"{np.abs(missed).mean():.2f}" if missed else "none given")
        rows.append([name, statuses, *cells])
    header = ["case", f"status in {FEW_COHORTS} cohorts", "adjusted", "corrected"]
    return (
        "Where the assumptions fail: what the tool says, and the mean absolute error for `a1` and `a2`. A large error "
        "beside the status `corrected` is a failure that the data do not show.\n\n" + table(header, rows)
    )


def true_share(panel: Path) -> float:
    """The partial R² of the hidden column with the next outcome, given the treatments and three steps of history."""
    frame = pd.read_parquet(panel)
    seen = frame.filter(regex=r"^[axy]")
    lags = [seen.groupby(frame.id).shift(lag).fillna(0) for lag in (1, 2)]
    following = frame.groupby("id").y.shift(-1)
    terms = np.column_stack([np.ones(len(frame)), seen, *lags, frame.u])[following.notna()]
    without, with_hidden = (np.linalg.lstsq(own, following.dropna())[1][0] for own in (terms[:, :-1], terms))
    return float(1 - with_hidden / without)


def share_bounds(scratch: Path, flags: str) -> list[object]:
    def one(folder: Path, seed: int) -> list[list[bool]]:
        simulate(folder, seed, f"{SMALL} {flags}")
        share = round(true_share(panel_in(folder)), 4)
        effects = next_step(effect(folder, panel_in(folder), f"--hidden-share {share},{share / 4}"))["effects"]
        bounds = [
            ({bound["share"]: bound for bound in own["bounds"]}, TRUTH.get(own["treatment"], 0)) for own in effects
        ]
        return [[at[s]["lower"] <= truth <= at[s]["upper"] for s in (share, share / 4)] for at, truth in bounds]

    return [f"{held:.1%}" for held in np.concatenate(over_seeds(scratch, 2 * FEW_COHORTS, one)).mean(axis=0)]


def gamma_bounds(scratch: Path) -> list[object]:
    """A hidden coin doubles or halves the odds of treatment at each step, and moves the outcome by 1."""
    patients, steps, effect_size = 4000, 3, 0.3

    def one(folder: Path, seed: int) -> list[list[bool]]:
        rng, y, rows = np.random.default_rng(seed), np.zeros(patients), []
        for time in range(steps):
            hidden, x = rng.choice([-1, 1], patients), rng.normal(size=patients)
            given = (rng.random(patients) < 1 / (1 + 2.0**-hidden)).astype(int)
            y = 0.5 * y + effect_size * given + x + hidden + 0.3 * rng.normal(size=patients)
            rows.append(pd.DataFrame({"time": time, "x": x, "a": given, "y": y}))
        pd.concat(rows).to_csv(folder / "coin.csv", index_label="id")
        deconf("fit", folder / "coin.csv", "-o", folder / "model", *ROLES.split(), "after", *NO_FORECASTS)
        contrasts = effect(folder, folder / "coin.csv", "--plan a=0 --plan a=1")["sensitivity"]["robustness"]
        held = []
        for own in contrasts:
            at, truth = (
                {bound["gamma"]: bound for bound in own["gamma_bounds"]},
                2 * effect_size * (1 - 0.5 ** own["step"]),
            )
            held.append([at[gamma]["lower"] <= truth <= at[gamma]["upper"] for gamma in (2, 1.2)])
        return held

    return [f"{held:.1%}" for held in np.concatenate(over_seeds(scratch, 2 * FEW_COHORTS, one)).mean(axis=0)]


def bounds(scratch: Path) -> str:
    rows = [
        ["next-step effects, by the factor's share of variance", *share_bounds(scratch, "")],
        ["the same, with mixed signs", *share_bounds(scratch, MIXED)],
        ["always against never over three steps, by Γ = 2", *gamma_bounds(scratch)],
    ]
    return (
        f"How often the bounds hold the true effect, over {2 * FEW_COHORTS} cohorts each. The weaker strength is a "
        "quarter of the true share, or Γ = 1.2.\n\n"
        + table(["bounds", "at the true strength", "at a weaker one"], rows)
    )


def run(scratch: Path) -> str:
    return "\n\n".join(part(scratch) for part in (accuracy, coverage, failures, bounds))
