"""Population effects: outside values, coverage, double robustness, the ICU question, and speed."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from common import DATA, deconf, table

QUANTITY = ["outcome", "plan", "step", "measure"]
NO_FORECASTS = ["--force", "--estimators"]
PLANS = ["off: vasopressor=0", "on: vasopressor=1", "rule: vasopressor=if mbp<70", "start: vasopressor=start if mbp<65"]
COHORTS, PATIENTS, STEP = 320, 3000, 3
ELIGIBLE = "mbp<65 and lactate>2 and prev(vasopressor)=0"
EARLY_OR_LATE = ["late: vasopressor=0/0/1/natural", "now: vasopressor=1/natural"]


def plan_flags(plans: list[str]) -> list[str]:
    return [part for plan in plans for part in ("--plan", plan)]


def effect(model: Path, panel: Path, out: Path, *flags: object, config: str = "") -> Any:
    settings = out.with_suffix(".toml")
    settings.write_text(config)
    return deconf("effect", model, panel, "-o", out, "--force", "--json", "--config", settings, *flags).json()


def fit_and_estimate(scratch: Path, panel: Path, roles: str, *flags: object, config: str = "") -> pd.DataFrame:
    deconf("fit", panel, "-o", scratch / "model", *roles.split(), *NO_FORECASTS)
    result = effect(scratch / "model", panel, scratch / "out", "--weights", *flags, config=config)
    estimates = pd.DataFrame(result["estimates"])
    return estimates[estimates.step == estimates.step.max()].set_index(["estimator", "plan", "measure"])


def nhefs(scratch: Path) -> list[list[object]]:
    panel = scratch / "nhefs.csv"
    pd.read_csv(DATA / "nhefs" / "nhefs.csv").dropna(subset=["wt82_71"]).to_csv(panel, index=False)
    numbers, factors = ["age", "smokeintensity", "smokeyrs", "wt71"], ["sex", "race", "education", "exercise", "active"]
    terms = [*numbers, *(f"{name}^2" for name in numbers), *(f"factor({name})" for name in factors)]
    roles = "--id seqn --treatments qsmk --outcomes wt82_71 --outcome-timing after --covariates "
    found = fit_and_estimate(scratch, panel, roles + ",".join(numbers + factors), config=f"models.treatment.{terms=}")
    own = found.loc["weighted", "qsmk=1", "difference"]
    return [
        ["NHEFS: weighted effect", "3.440535", f"{own.estimate:.6f}"],
        ["NHEFS: its standard error", "0.525494", f"{own.standard_error:.6f}"],
    ]


def haartdat(scratch: Path) -> list[list[object]]:
    roles = "--id patient --time fuptime --treatments haartind --event event --covariates cd4.sqrt --statics sex,age"
    config = "models.treatment.terms = ['sex', 'age', 'cd4.sqrt']\nmodels.numerator.terms = ['sex', 'age']"
    flags = ["--plan", "haartind=0", "--horizon", 100]
    fit_and_estimate(scratch, DATA / "haartdat" / "haartdat.csv.gz", roles, *flags, config=config)
    weights = pd.read_parquet(scratch / "out" / "weights.parquet").stabilised_weight_haartind
    error = (weights / pd.read_csv(DATA / "haartdat" / "reference_weights.csv.gz").iptw_logit - 1).abs().max()
    return [[f"haartdat: largest relative error of {len(weights):,} weights", "0", f"{error:.1e}"]]


def msmdata(scratch: Path) -> list[list[object]]:
    wide, panel = pd.read_csv(DATA / "msmdata" / "msmdata.csv"), scratch / "msmdata.csv"
    steps = [{"time": t, "X1": wide[f"X1_{t}"], "X2": wide[f"X2_{t}"], "A": wide[f"A_{t + 1}"]} for t in range(3)]
    steps[-1]["Y"] = wide.Y_B
    pd.concat(pd.DataFrame(step) for step in steps).to_csv(panel, index_label="id")
    terms = ["X1", "X2", *(f"prev({name}, {lag})" for name in ("X1", "X2", "A") for lag in (1, 2))]
    config = f"""[models]
        baseline = ['X1', 'X2']
        treatment = {{ {terms=}, per_step = true }}
        numerator = {{ terms = ['prev(A)*prev(A, 2)'], per_step = true }}"""
    roles = "--id id --time time --treatments A --outcomes Y --outcome-timing after --covariates X1,X2"
    risks = fit_and_estimate(scratch, panel, roles, *plan_flags(["A=0", "A=1"]), config=config).estimate
    weights = pd.read_parquet(scratch / "out" / "weights.parquet").query("step == 3")
    plain, stabilised = weights.weight_A, weights.stabilised_weight_A
    return [
        ["msmdata: weights, least and most", "1.07913, 403.483", f"{plain.min():.5f}, {plain.max():.3f}"],
        [
            "msmdata: stabilised weights, least, mean and most",
            "0.10894, 0.99178, 57.0794",
            f"{stabilised.min():.5f}, {stabilised.mean():.5f}, {stabilised.max():.4f}",
        ],
        ["msmdata: risk if never treated", "0.686691", f"{risks['weighted', 'A=0', 'mean']:.6f}"],
        ["msmdata: risk if always treated", "0.421998", f"{risks['weighted', 'A=1', 'mean']:.6f}"],
    ]


def monte_carlo_g_formula(data: pd.DataFrame, treated: int) -> float:
    """pygformula's continuous example by its own method, with the last treatment added to the model of L1."""
    data = data.join(data.groupby("id")[["L1", "L2", "A"]].shift().add_prefix("last_"))
    history, rng = "C(last_L1) + last_L2 + last_A + t0", np.random.default_rng(0)
    l1, l2 = smf.mnlogit(f"L1 ~ {history}", data).fit(disp=0), smf.ols(f"L2 ~ {history}", data).fit()
    state = pd.concat([data[data.t0 == 0]] * 20, ignore_index=True).assign(A=treated, last_A=treated)
    for step in range(1, 7):
        state = state.assign(last_L1=state.L1.astype(float), last_L2=state.L2, t0=step)
        state["L1"] = 1 + (rng.random((len(state), 1)) > np.asarray(l1.predict(state)).cumsum(axis=1)).sum(axis=1)
        state["L2"] = rng.normal(l2.predict(state), l2.scale**0.5)
    return float(smf.ols("Y ~ C(L1) + L2 + A", data).fit().predict(state).mean())


def pygformula(scratch: Path) -> list[list[object]]:
    rows: list[list[object]] = []
    examples = [
        ("basicdata_nocomp", "--event Y", [0.50396, 0.73346, 0.23297]),
        ("continuous_eof", "--outcomes Y --outcome-timing after --categorical L1", [-4.38216, -3.38995, -4.60302]),
    ]
    for name, outcome, documented in examples:
        panel, plans = DATA / "pygformula" / f"{name}.csv", ["natural", "A=0", "A=1"]
        roles = f"--id id --time t0 --treatments A --covariates L1,L2 --statics L3 {outcome}"
        found = fit_and_estimate(scratch, panel, roles, *plan_flags(plans), "--horizon", 7)
        for plan, value in zip(plans, documented):
            own, outside = found.loc["g_computation", plan, "mean"], f"{value:.3f}"
            if name == "continuous_eof" and plan != "natural":
                outside += f" (recomputed: {monte_carlo_g_formula(pd.read_csv(panel), int(plan[-1])):.3f})"
            rows.append([f"pygformula {name}: {plan}", outside, interval(own, 3)])
    return rows


def interval(estimate: Any, digits: int, scale: float = 1) -> str:
    value, lower, upper = (f"{scale * estimate[key]:.{digits}f}" for key in ("estimate", "lower", "upper"))
    return f"{value} ({lower} to {upper})"


def simulate(folder: Path, *flags: object) -> Path:
    deconf("simulate", "icu", "-o", folder, "--force", "--strength", 0, "--counterfactual-patients", 0, *flags)
    return folder / "panel.parquet"


def truths(folder: Path) -> pd.DataFrame:
    means = pd.DataFrame(json.loads((folder / "truth.json").read_text())["means"])
    return means.melt(QUANTITY[:3], ["mean", "difference"], "measure", "truth")


def repeat(scratch: Path, cohorts: int, *world: object, config: str = "") -> pd.DataFrame:
    """Each estimate at the last step in each of many cohorts, beside the truth."""
    world = (*world, "--patients", PATIENTS, "--steps", STEP + 1, "--dropout", 3)
    question = [*plan_flags(PLANS), "--horizon", STEP]
    panel = simulate(scratch / "world", *world, *question, "--truth-patients", 2_000_000)
    deconf("fit", panel, "-o", scratch / "model", "--substitutes", 0, *NO_FORECASTS)

    def one(seed: int) -> pd.DataFrame:
        flags = [*question, "--steps", STEP, "--after-event", "hypothetical", "--threads", 1]
        with TemporaryDirectory(dir=scratch) as folder:
            panel = simulate(Path(folder, "cohort"), *world, "--seed", seed, "--threads", 1)
            settings = f"sensitivity.skip = true\n{config}"
            result = effect(scratch / "model", panel, Path(folder, "out"), *flags, config=settings)
        return pd.DataFrame(result["estimates"])

    with ThreadPoolExecutor(2) as pool:
        found = pd.concat(pool.map(one, range(1, cohorts + 1))).merge(truths(scratch / "world"))
    covers = (found.lower <= found.truth) & (found.truth <= found.upper)
    return found.assign(error=found.estimate - found.truth, covers=covers)


def coverage(found: pd.DataFrame) -> str:
    rows = []
    for outcome, own in found[found.primary].groupby("outcome", sort=False):
        shares = own.groupby(["measure", "plan"], sort=False).covers.mean().sort_index(ascending=False)
        rows.append([outcome, *(f"{share:.1%}" for share in shares)])
    header = ["outcome", *(plan if measure == "mean" else f"{plan} - off" for measure, plan in shares.index)]
    given = found[found.estimator == "tmle"].primary.mean()
    others = found.groupby("estimator").covers.mean()
    return (
        f"{table(header, rows)}\n\nOverall coverage is {found[found.primary].covers.mean():.1%} (target 92 to 98%), "
        f"and {given:.1%} of the quantities had a primary estimate. Crude intervals cover {others['crude']:.1%}, "
        f"weighted ones {others['weighted']:.1%} and those of g-computation {others['g_computation']:.1%}."
    )


def robustness(scratch: Path, learned: pd.DataFrame) -> str:
    cohorts = COHORTS // 4
    scenarios = {
        "all learned": learned,
        "outcome models wrong": repeat(scratch, cohorts, config="models.outcome = {}"),
        "weight models wrong": repeat(scratch, cohorts, config="[models]\ntreatment={}\ncensoring={}\nmeasurement={}"),
        "no effect": repeat(scratch, cohorts, "--effect-scale", 0),
    }
    estimators, rows = ["crude", "weighted", "g_computation", "tmle"], []
    for name, found in scenarios.items():
        for outcome in ("mbp", "lactate", "death"):
            own = found.query(f"outcome == '{outcome}' and plan == 'on' and measure == 'difference'")
            errors, tmle = own.groupby("estimator").error.mean(), own[own.estimator == "tmle"]
            figures = [own.truth.iloc[0], *errors[estimators], tmle.estimate.std()]
            rows.append([name, outcome, *(f"{value:.3f}" for value in figures), f"{tmle.covers.mean():.0%}"])
    header = ["models", "outcome", "truth", "crude", "weighted", "g-computation", "TMLE", "its SD", "its coverage"]
    return table(header, rows)


def icu_question(scratch: Path) -> str:
    question = [*plan_flags(EARLY_OR_LATE), "--eligible", ELIGIBLE, "--horizon", 28]
    panel = simulate(scratch / "icu", "--patients", 20_000, *question, "--truth-patients", 1_000_000)
    deconf("fit", panel, "-o", scratch / "model", *NO_FORECASTS)
    result = effect(scratch / "model", panel, scratch / "out", *question, "--after-event", "hypothetical")
    found = pd.DataFrame(result["estimates"]).merge(truths(scratch / "icu")).query("measure == 'difference'")
    rows = []
    for outcome, step, scale in [("mbp", 1, 1), ("mbp", 2, 1), ("mbp", 4, 1), ("death", 4, 100), ("death", 28, 100)]:
        own = found[(found.outcome == outcome) & (found.step == step)]
        primary, crude = own[own.primary].iloc[0], own[own.estimator == "crude"].iloc[0]
        rows.append([outcome, step, f"{scale * primary.truth:.2f}", *(interval(x, 2, scale) for x in (primary, crude))])
    return (
        f"Of 20,000 simulated patients with no hidden confounder, {result['origins']:,} meet `{ELIGIBLE}`. The table "
        f"has `{EARLY_OR_LATE[1]}` less `{EARLY_OR_LATE[0]}`, in mmHg and percentage points.\n\n"
        + table(["outcome", "step", "truth", "primary", "crude"], rows)
    )


def speed(scratch: Path) -> str:
    rows = []
    for patients, covariates, events in [(5000, 0, False), (50_000, 0, False), (50_000, 0, True), (50_000, 18, False)]:
        world = ["--steps", 18, "--extra-covariates", covariates, *([] if events else ["--no-events", "--dropout", 0])]
        small = simulate(scratch / "small", *world, "--patients", 1000)
        deconf("fit", small, "-o", scratch / "model", *NO_FORECASTS)
        panel = simulate(scratch / "large", *world, "--patients", patients, "--seed", 1)
        flags = [*plan_flags(PLANS[:2]), "--horizon", 17, "--after-event", "last", "-o", scratch / "out", "--force"]
        runs = [deconf("effect", scratch / "model", panel, *flags, *steps) for steps in (["--steps", 17], [])]
        figures = (f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB" for run in runs)
        rows.append([f"{patients:,}", 9 + covariates, "yes" if events else "no", *figures])
    return table(["patients", "columns adjusted for", "death and discharge", "last step", "all 17 steps"], rows)


def run(scratch: Path) -> str:
    outside = [row for source in (nhefs, haartdat, msmdata, pygformula) for row in source(scratch)]
    learned = repeat(scratch, COHORTS)
    return f"""
### Outside values

The first three sources use their own model terms. The pygformula rows are g-computation with the default learner.
Its documented continuous example differs by 1.2 between the plans, but in its data the last treatment alone moves the
outcome by 2.0; "recomputed" is its Monte Carlo method run again in the benchmark.

{table(["quantity", "outside", "deconf"], outside)}

### Coverage

{COHORTS} simulated ICU cohorts of {PATIENTS:,} patients, with treatment-confounder feedback, non-linear treatment
choice, informative drop-out, death, discharge and selectively drawn lactate. The plans are
{", ".join(f"`{plan}`" for plan in PLANS)}. Each cell is the share of primary 95% intervals at step {STEP} that hold the
truth; chance alone moves it by about {100 * (0.95 * 0.05 / COHORTS) ** 0.5:.1f} points.

{coverage(learned)}

### Double robustness

The mean error of `on` less `off`, by estimator. A wrong model has no terms but the step's treatments. All but the first
scenario have {COHORTS // 4} cohorts.

{robustness(scratch, learned)}

### Starting a vasopressor now or two steps later

{icu_question(scratch)}

### Speed

Two plans over 17 steps, two measured outcomes and any events, every estimator with and without substitutes and the
sensitivity analysis, from files to the report. The target for 50,000 patients at the last step is 60 s and 2 GB on two cores.

{speed(scratch)}
"""
