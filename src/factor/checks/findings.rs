//! Each check's figures, read against its limits.

use super::limits::{
    CALIBRATION, CORRELATION, CORRELATION_TO_SEE, EXCESS_LOSS, EXCESS_ODDS, FIT, Grade, Limits, MEMORY,
    ODDS_RATIO_TO_SEE, PATIENTS_TO_PASS, SIGNIFICANCE, TREATED_TO_PASS, read_overfitting,
};
use super::{Check, Checks, Finding, FindingCode, Pair, Predictive, Status, TreatmentCheck};

/// A share or a gap below this rounds to 0.0%.
const NEXT_TO_NOTHING: f64 = 0.0005;

/// A finding about all treatments, before the size of the cohort is allowed for. The report words it.
pub(super) fn finding(check: Check, status: Status, code: FindingCode) -> Finding {
    Finding { check, status, code: Some(code), treatments: Vec::new(), figure: None, text: String::new() }
}

/// The finding of a grade. `harmless` is its code if there is no fault, clear or not.
fn graded(check: Check, grade: Grade, harmless: FindingCode) -> Finding {
    match grade {
        Grade::Fine => finding(check, Status::Pass, harmless),
        Grade::Unclear => finding(check, Status::Note, FindingCode::Unclear),
        Grade::Small => finding(check, Status::Warn, FindingCode::Fault),
        Grade::Large => finding(check, Status::Fail, FindingCode::Fault),
    }
}

fn about(treatment: &str, figure: f64, finding: Finding) -> Finding {
    Finding { treatments: vec![treatment.into()], figure: Some(figure), ..finding }
}

/// The findings of all checks that have figures, in the order of [`Check`].
pub(super) fn of_figures(checks: &Checks) -> Vec<Finding> {
    let all = [overfitting, fit, memory, dependence, predictive, calibration, substitute];
    all.iter().filter_map(|find| find(checks)).collect()
}

/// Why there were too few patients for the `others` to find a fault, if so.
pub(super) fn lack_of_patients(checks: &Checks, others: &[Finding]) -> Option<Finding> {
    let is_unclear = others.iter().any(|other| other.code == Some(FindingCode::Unclear));
    (checks.patients < PATIENTS_TO_PASS)
        .then(|| lack(FindingCode::FewPatients))
        .or_else(|| checks.treatments.iter().find_map(rarity))
        .or_else(|| lack_of_power(checks))
        .or_else(|| is_unclear.then(|| lack(FindingCode::Unclear)))
}

fn lack(code: FindingCode) -> Finding {
    finding(Check::Size, Status::Warn, code)
}

/// Patients are counted, not rows: one patient who stays on a treatment can supply dozens.
fn rarity(treatment: &TreatmentCheck) -> Option<Finding> {
    let TreatmentCheck { name, treated_patients, untreated_patients, .. } = treatment;
    let sides = [(FindingCode::RarelyGiven, *treated_patients), (FindingCode::RarelyWithheld, *untreated_patients)];
    let (code, patients) = sides.into_iter().find(|&(_, patients)| patients < TREATED_TO_PASS)?;
    Some(about(name, patients as f64, lack(code)))
}

/// The dependence that could go unseen, if it is too much.
fn lack_of_power(checks: &Checks) -> Option<Finding> {
    let (correlation, pairs) = (checks.dependence.detectable_correlation?, &checks.dependence.pairs);
    if correlation > CORRELATION_TO_SEE {
        return Some(Finding { figure: Some(correlation), ..lack(FindingCode::UndetectableCorrelation) });
    }
    pairs.iter().flat_map(|pair| [&pair.first, &pair.second]).find_map(|name| {
        let with_it = pairs.iter().filter(|pair| pair.first == *name || pair.second == *name);
        let ratio = with_it.map(|pair| pair.detectable_odds_ratio).fold(f64::INFINITY, f64::min);
        (ratio > ODDS_RATIO_TO_SEE).then(|| about(name, ratio, lack(FindingCode::UndetectableOddsRatio)))
    })
}

/// The treatment with the worst grade and then the largest size, where `measure` gives a size and a p-value.
fn worst(
    checks: &Checks,
    limits: Limits,
    measure: impl Fn(&TreatmentCheck) -> Option<(f64, f64)>,
) -> Option<(Grade, f64, &TreatmentCheck)> {
    let tests = checks.treatments.len() as f64;
    let read = checks.treatments.iter().filter_map(|treatment| {
        measure(treatment).map(|(size, p_value)| (limits.read(size, p_value * tests), size, treatment))
    });
    read.max_by(|first, second| first.0.cmp(&second.0).then(first.1.total_cmp(&second.1)))
}

/// The finding of a check that measures each treatment alone.
fn of_worst(
    checks: &Checks,
    check: Check,
    limits: Limits,
    measure: impl Fn(&TreatmentCheck) -> Option<(f64, f64)>,
) -> Option<Finding> {
    let (grade, size, treatment) = worst(checks, limits, measure)?;
    let harmless = if size < NEXT_TO_NOTHING { FindingCode::Nothing } else { limits.excuse(size) };
    Some(about(&treatment.name, size, graded(check, grade, harmless)))
}

fn overfitting(checks: &Checks) -> Option<Finding> {
    let gap = checks.overfitting?;
    let finding = graded(Check::Overfitting, read_overfitting(gap), FindingCode::Nothing);
    Some(Finding { figure: Some(gap.estimate), ..finding })
}

fn fit(checks: &Checks) -> Option<Finding> {
    of_worst(checks, Check::Fit, FIT, |of| Some((of.inputs.share(), of.inputs.p_value())))
}

/// A substitute is meant to carry what treatments share. Forgetting what only one depends on breaks no assumption.
fn memory(checks: &Checks) -> Option<Finding> {
    let mut finding =
        of_worst(checks, Check::Memory, MEMORY, |of| of.memory.map(|gain| (gain.share(), gain.p_value())))?;
    let typical = checks.dependence.typical_without_history.zip(checks.dependence.typical_correlation);
    let is_shared = typical.is_some_and(|(without_history, with_it)| without_history - with_it >= CORRELATION.warn);
    if finding.code == Some(FindingCode::Fault) && !is_shared {
        (finding.status, finding.code) = (Status::Warn, Some(FindingCode::UnsharedHistory));
    }
    Some(finding)
}

fn dependence(checks: &Checks) -> Option<Finding> {
    let dependence = &checks.dependence;
    let (p_value, pairs) = (dependence.p_value?, &dependence.pairs);
    let (typical, typical_odds) = (dependence.typical_correlation?, dependence.typical_odds_ratio?);
    // Whether there are enough patients for this check is settled by its power.
    let read = |correlation, excess_odds, p_value: f64| match p_value < SIGNIFICANCE {
        true => CORRELATION.read(correlation, p_value).max(EXCESS_ODDS.read(excess_odds, p_value)),
        false => Grade::Fine,
    };
    let read_pair = |pair: &Pair| {
        let excess_odds = pair.odds_ratio.max(pair.odds_ratio.recip()) - 1.0;
        read(pair.correlation.abs() / 2.0, excess_odds / 2.0, p_value.max(pair.p_value * pairs.len() as f64))
    };
    let pair = pairs.iter().max_by(|first, second| {
        read_pair(first).cmp(&read_pair(second)).then(first.correlation.abs().total_cmp(&second.correlation.abs()))
    })?;
    let grade = read_pair(pair).max(read(typical, typical_odds - 1.0, p_value));
    let harmless = if p_value < SIGNIFICANCE { FindingCode::Negligible } else { FindingCode::Nothing };
    let treatments = vec![pair.first.clone(), pair.second.clone()];
    Some(Finding { treatments, figure: Some(pair.correlation), ..graded(Check::Dependence, grade, harmless) })
}

fn predictive(checks: &Checks) -> Option<Finding> {
    let overall = checks.predictive?;
    let measure = |predictive: Predictive| (predictive.excess_loss.abs(), predictive.p_value);
    let together = EXCESS_LOSS.read(overall.excess_loss.abs(), overall.p_value);
    let (grade, shown, treatments) = match worst(checks, EXCESS_LOSS, |of| of.predictive.map(measure))? {
        (alone, _, treatment) if alone > together => (alone, treatment.predictive?, vec![treatment.name.clone()]),
        _ => (together, overall, Vec::new()),
    };
    let is_in_band = (shown.lower..=shown.upper).contains(&shown.mean_p_value);
    let harmless = if is_in_band { FindingCode::Nothing } else { EXCESS_LOSS.excuse(shown.excess_loss.abs()) };
    Some(Finding { treatments, figure: Some(shown.excess_loss), ..graded(Check::Predictive, grade, harmless) })
}

fn calibration(checks: &Checks) -> Option<Finding> {
    of_worst(checks, Check::Calibration, CALIBRATION, |of| Some((of.calibration.error, of.calibration.p_value)))
}

fn substitute(checks: &Checks) -> Option<Finding> {
    let gain = checks.substitute?;
    let helps = gain.p_value() < SIGNIFICANCE && gain.share() >= 0.001;
    let code = if helps { FindingCode::Helps } else { FindingCode::Nothing };
    Some(Finding { figure: Some(gain.share()), ..finding(Check::Substitute, Status::Note, code) })
}
