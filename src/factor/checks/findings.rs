//! Each check's figures, read against its limits and put into words.

use super::limits::{
    CALIBRATION, CORRELATION, CORRELATION_TO_SEE, EXCESS_LOSS, EXCESS_ODDS, FIT, Limits, MEMORY, ODDS_RATIO_TO_SEE,
    PATIENTS_TO_PASS, Reading, SIGNIFICANCE, TREATED_TO_PASS, forgets_shared_history, read_overfitting,
};
use super::{Check, Checks, Gain, Pair, Predictive, TreatmentCheck};
use crate::factor::Absence;

/// A finding, before the size of the cohort is allowed for.
pub(super) struct Found {
    pub check: Check,
    pub reading: Reading,
    pub text: String,
}

pub(super) fn no_model(absence: Absence) -> Found {
    Found { check: Check::Model, reading: Reading::Small, text: format!("There is none: {absence}.") }
}

/// The findings of all checks that have figures, in the order of [`Check`].
pub(super) fn of_figures(checks: &Checks) -> Vec<Found> {
    let all = [overfitting, fit, memory, dependence, predictive, calibration, substitute];
    all.iter().filter_map(|find| find(checks)).collect()
}

/// Whether there were enough patients for the `others` to find a fault.
pub(super) fn size(checks: &Checks, others: &[Found]) -> Found {
    let held_out = format!("{} held-out patient{}", checks.patients, if checks.patients == 1 { "" } else { "s" });
    let unclear = others.iter().find(|found| found.reading == Reading::Unclear).map(|found| {
        format!("under “{}” is a fault that would be large, but could be chance", found.check.title().to_lowercase())
    });
    let lack = (checks.patients < PATIENTS_TO_PASS)
        .then(|| format!("{held_out}, where a pass needs {PATIENTS_TO_PASS}"))
        .or_else(|| checks.treatments.iter().find_map(rarity))
        .or_else(|| blindness(checks))
        .or(unclear);
    let (reading, text) = match lack {
        Some(lack) => (Reading::Small, format!("Too few patients to tell: {lack}.")),
        None => (Reading::Fine, format!("{held_out} with {} rows were checked.", checks.rows)),
    };
    Found { check: Check::Size, reading, text }
}

/// Patients are counted, not rows: one patient who stays on a treatment can supply dozens.
fn rarity(treatment: &TreatmentCheck) -> Option<String> {
    let sides = [("given to", treatment.treated_patients), ("withheld from", treatment.untreated_patients)];
    let (side, patients) = sides.into_iter().find(|(_, patients)| *patients < TREATED_TO_PASS)?;
    let name = &treatment.name;
    Some(format!("`{name}` was {side} only {patients} of those held out, where a pass needs {TREATED_TO_PASS}"))
}

/// The dependence that could go unseen, if it is too much.
fn blindness(checks: &Checks) -> Option<String> {
    let (correlation, pairs) = (checks.dependence.detectable_correlation?, &checks.dependence.pairs);
    if correlation > CORRELATION_TO_SEE {
        return Some(format!(
            "a correlation below {correlation:.3} between treatments could go unseen, where a pass needs \
             {CORRELATION_TO_SEE}"
        ));
    }
    pairs.iter().flat_map(|pair| [&pair.first, &pair.second]).find_map(|name| {
        let own = pairs.iter().filter(|pair| pair.first == *name || pair.second == *name);
        let ratio = own.map(|pair| pair.detectable_odds_ratio).fold(f64::INFINITY, f64::min);
        (ratio > ODDS_RATIO_TO_SEE).then(|| {
            format!(
                "`{name}` is so seldom in doubt together with another treatment that an odds ratio below {ratio:.2} \
                 between them could go unseen, where a pass needs {ODDS_RATIO_TO_SEE}"
            )
        })
    })
}

/// The treatment with the worst reading and then the largest size, where `measure` gives a size and a p-value.
fn worst(
    checks: &Checks,
    limits: Limits,
    measure: impl Fn(&TreatmentCheck) -> Option<(f64, f64)>,
) -> Option<(Reading, f64, &TreatmentCheck)> {
    let tests = checks.treatments.len() as f64;
    let read = checks.treatments.iter().filter_map(|treatment| {
        measure(treatment).map(|(size, p_value)| (limits.read(size, p_value * tests), size, treatment))
    });
    read.max_by(|first, second| first.0.cmp(&second.0).then(first.1.total_cmp(&second.1)))
}

/// The most that a `probe` saves of any treatment's log-loss.
fn saving(
    checks: &Checks,
    check: Check,
    limits: Limits,
    probe: &str,
    gain: fn(&TreatmentCheck) -> Option<Gain>,
) -> Option<Found> {
    let (reading, share, treatment) = worst(checks, limits, |of| gain(of).map(|gain| (gain.share(), gain.p_value())))?;
    let cut = format!("{probe} cuts the log-loss of `{}` by {:.1}%", treatment.name, 100.0 * share);
    let text = match reading {
        Reading::Small | Reading::Large => format!("{cut}."),
        _ if share < 0.0005 => format!("{probe} predicts no treatment any better."),
        _ if share < limits.warn => format!("{cut}, and no other by more: too little to matter."),
        _ => format!("{cut}, perhaps by chance."),
    };
    Some(Found { check, reading, text })
}

fn overfitting(checks: &Checks) -> Option<Found> {
    let gap = checks.overfitting?;
    let reading = read_overfitting(gap);
    let lead = match reading {
        Reading::Small | Reading::Large => "The model has memorised its training patients",
        Reading::Unclear => "The model may have memorised its training patients",
        _ => "No clear sign that the model has memorised its training patients",
    };
    let (held_out, trained) = (gap.baseline, gap.baseline - gap.estimate);
    let text = format!("{lead}: its log-loss is {trained:.3} on them and {held_out:.3} on held-out patients.");
    Some(Found { check: Check::Overfitting, reading, text })
}

fn fit(checks: &Checks) -> Option<Found> {
    saving(checks, Check::Fit, FIT, "A second model of the same inputs", |of| Some(of.inputs))
}

fn memory(checks: &Checks) -> Option<Found> {
    let mut found = saving(checks, Check::Memory, MEMORY, "Adding earlier treatments and inputs", |of| of.memory)?;
    if found.reading >= Reading::Small && !forgets_shared_history(checks) {
        found.reading = Reading::Small;
        found.text += " Little of that history is shared between treatments.";
    }
    Some(found)
}

fn dependence(checks: &Checks) -> Option<Found> {
    let dependence = &checks.dependence;
    let (p_value, pairs) = (dependence.p_value?, &dependence.pairs);
    let (typical, typical_odds) = (dependence.typical_correlation?, dependence.typical_odds_ratio?);
    // Whether there are enough patients for this check is settled by its power.
    let read = |correlation, excess_odds, p_value: f64| match p_value < SIGNIFICANCE {
        true => CORRELATION.read(correlation, p_value).max(EXCESS_ODDS.read(excess_odds, p_value)),
        false => Reading::Fine,
    };
    let read_pair = |pair: &Pair| {
        let excess_odds = pair.odds_ratio.max(pair.odds_ratio.recip()) - 1.0;
        read(pair.correlation.abs() / 2.0, excess_odds / 2.0, p_value.max(pair.p_value * pairs.len() as f64))
    };
    let pair = pairs.iter().max_by(|first, second| {
        read_pair(first).cmp(&read_pair(second)).then(first.correlation.abs().total_cmp(&second.correlation.abs()))
    })?;
    let reading = read_pair(pair).max(read(typical, typical_odds - 1.0, p_value));
    let lead = match reading {
        Reading::Fine if p_value < SIGNIFICANCE => "The dependence left between treatments is too small to matter",
        Reading::Fine => "No clear dependence is left between treatments",
        _ => "Treatments still depend on each other",
    };
    let p_value = if p_value < 0.001 { "p < 0.001".into() } else { format!("p = {p_value:.3}") };
    let Pair { first, second, correlation, odds_ratio, .. } = pair;
    let mut text = format!(
        "{lead} ({p_value}). The residuals of `{first}` and `{second}` correlate at {correlation:+.3} (odds ratio \
         {odds_ratio:.2} or further from 1)"
    );
    if pairs.len() > 1 {
        text += &format!(", and a typical pair's at {typical:.3} in size");
    }
    Some(Found { check: Check::Dependence, reading, text: text + "." })
}

fn predictive(checks: &Checks) -> Option<Found> {
    let overall = checks.predictive?;
    let measure = |predictive: Predictive| (predictive.excess_loss.abs(), predictive.p_value);
    let together = EXCESS_LOSS.read(overall.excess_loss.abs(), overall.p_value);
    let (reading, shown, whose) = match worst(checks, EXCESS_LOSS, |of| of.predictive.map(measure))? {
        (alone, _, treatment) if alone > together => {
            (alone, treatment.predictive?, format!(" for `{}`", treatment.name))
        }
        _ => (together, overall, String::new()),
    };
    let Predictive { mean_p_value, lower, upper, excess_loss, .. } = shown;
    let (size, fault) = (excess_loss.abs(), if excess_loss > 0.0 { "overconfident" } else { "underconfident" });
    let comment = match reading {
        Reading::Small | Reading::Large => format!(" The model is {fault}, by {size:.3} in log-loss."),
        Reading::Unclear => format!(" The model may be {fault}, by {size:.3} in log-loss."),
        _ if (lower..=upper).contains(&mean_p_value) => String::new(),
        _ if size < EXCESS_LOSS.warn => format!(" The gap, {size:.3} in log-loss, is too small to matter."),
        _ => " That could still be chance.".into(),
    };
    let text = format!(
        "The mean p-value over steps{whose} is {mean_p_value:.2}; a right model gives {lower:.2} to {upper:.2}.{comment}"
    );
    Some(Found { check: Check::Predictive, reading, text })
}

fn calibration(checks: &Checks) -> Option<Found> {
    let (reading, error, treatment) =
        worst(checks, CALIBRATION, |of| Some((of.calibration.error, of.calibration.p_value)))?;
    let off = format!("Predicted chances of `{}` are off by {:.1} percentage points", treatment.name, 100.0 * error);
    let text = match reading {
        Reading::Small | Reading::Large => format!("{off}."),
        _ if error < 0.0005 => "Predicted chances are as close to the shares treated as noise allows.".into(),
        _ if error < CALIBRATION.warn => format!("{off}, and no other's by more: too little to matter."),
        _ => format!("{off}, perhaps by chance."),
    };
    Some(Found { check: Check::Calibration, reading, text })
}

fn substitute(checks: &Checks) -> Option<Found> {
    let gain = checks.substitute?;
    let text = if gain.p_value() < SIGNIFICANCE && gain.share() >= 0.001 {
        format!(
            "The substitute cuts the treatments' log-loss by {:.1}%, beyond the inputs and the last treatments.",
            100.0 * gain.share()
        )
    } else {
        "The substitute adds nothing clear to the inputs and the last treatments.".into()
    };
    Some(Found { check: Check::Substitute, reading: Reading::Neutral, text })
}
