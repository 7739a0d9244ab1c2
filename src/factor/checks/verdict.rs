//! From figures to one verdict. A finding needs both significance and size; a pass needs enough patients.

use std::cmp::Reverse;

use itertools::Itertools;

use super::wording;
use super::{Check, CheckSettings, Checks, Finding, Gain, Predictive, Status, TreatmentCheck, Verdict};
use crate::panel::Encoded;

/// The sizes from which a significant finding warns, and fails.
#[derive(Clone, Copy)]
struct Limits(f64, f64);

/// The typical correlation between residuals. One pair alone must reach twice as much.
const DEPENDENCE: Limits = Limits(0.01, 0.03);
/// Shares of a treatment's log-loss.
const FIT: Limits = Limits(0.02, 0.05);
const MEMORY: Limits = Limits(0.01, 0.02);
/// Nats per decision.
const EXCESS_LOSS: Limits = Limits(0.02, 0.05);
/// The gap between predicted and observed probabilities.
const CALIBRATION: Limits = Limits(0.04, 0.10);

/// A pass needs this many held-out patients,
const PATIENTS_TO_PASS: usize = 100;
/// this many held-out rows with and without each treatment,
const ROWS_TO_PASS: usize = 20;
/// and the power to see a typical correlation of this size.
const DETECTABLE_TO_PASS: f64 = 0.05;
/// With fewer held-out patients, standard errors by patient are too rough to fail a model on.
const PATIENTS_TO_FAIL: usize = 30;

impl Limits {
    fn status(self, size: f64, p_value: f64, significance: f64) -> Status {
        if p_value >= significance || size < self.0 {
            Status::Pass
        } else if size < self.1 {
            Status::Warn
        } else {
            Status::Fail
        }
    }
}

pub(super) fn overfitting_status(gap: Gain, settings: &CheckSettings) -> Status {
    EXCESS_LOSS.status(gap.estimate, gap.p_value(), settings.significance)
}

/// A substitute is meant to carry what treatments share. Forgetting what only one depends on breaks no assumption.
pub(super) fn forgets_shared_history(checks: &Checks) -> bool {
    let typical = checks.dependence.typical_without_history.zip(checks.dependence.typical_correlation);
    typical.is_some_and(|(without_history, with_it)| without_history - with_it >= DEPENDENCE.0)
}

/// Fills in the findings, the verdict and the advice.
pub(super) fn judge(checks: &mut Checks, absence: Option<Absence>, settings: &CheckSettings) {
    let judge = Judge { checks, settings };
    let size = judge.size();
    let is_small = size.status == Status::Warn;
    let found = [
        absence.map(Absence::finding),
        (is_small || absence.is_none()).then_some(size),
        judge.overfitting(),
        judge.fit(),
        judge.memory(),
        judge.dependence(),
        judge.predictive(),
        judge.calibration(),
        judge.substitute(),
    ];
    let mut findings = found.into_iter().flatten().collect_vec();
    for finding in &mut findings {
        finding.status = match finding.status {
            Status::Pass if is_small => Status::Note,
            Status::Fail if checks.patients < PATIENTS_TO_FAIL => Status::Warn,
            status => status,
        };
    }
    let faults = findings.iter().filter(|finding| finding.status >= Status::Warn);
    let faults = faults.sorted_by_key(|finding| Reverse(finding.status)).collect_vec();
    checks.verdict = match faults.first().map(|finding| finding.status) {
        None => Verdict::Pass,
        Some(Status::Fail) => Verdict::Fail,
        Some(_) => Verdict::Warn,
    };
    checks.reasons = faults.iter().map(|finding| finding.check).collect();
    checks.dependence.flagged = checks.reasons.contains(&Check::Dependence);
    checks.findings = findings;
    (checks.headline, checks.meaning) = wording::summary(checks);
    checks.advice = wording::advice(checks, absence);
}

/// Why there is no factor model.
#[derive(Clone, Copy)]
pub(super) enum Absence {
    OneTreatment,
    OneRow,
    NotWanted,
}

impl Absence {
    pub fn of(data: &Encoded) -> Self {
        if data.treatments.columns() < 2 {
            Self::OneTreatment
        } else if data.rows() == data.units.count() {
            Self::OneRow
        } else {
            Self::NotWanted
        }
    }

    fn finding(self) -> Finding {
        let text = match self {
            Self::OneTreatment => "There is none: it needs several treatments, to infer what they share.",
            Self::OneRow => "There is none: it needs earlier rows, and each unit has only one.",
            Self::NotWanted => "None was fitted.",
        };
        Finding { check: Check::Model, status: Status::Warn, text: text.into() }
    }
}

struct Judge<'a> {
    checks: &'a Checks,
    settings: &'a CheckSettings,
}

impl Judge<'_> {
    /// The treatment with the worst status and then the largest size, where `measure` gives a size and a p-value.
    fn worst(
        &self,
        limits: Limits,
        measure: impl Fn(&TreatmentCheck) -> Option<(f64, f64)>,
    ) -> Option<(Status, f64, &TreatmentCheck)> {
        let significance = self.settings.significance / self.checks.treatments.len() as f64;
        let judged = self.checks.treatments.iter().filter_map(|treatment| {
            measure(treatment).map(|(size, p_value)| (limits.status(size, p_value, significance), size, treatment))
        });
        judged.max_by(|first, second| first.0.cmp(&second.0).then(first.1.total_cmp(&second.1)))
    }

    fn size(&self) -> Finding {
        let Checks { patients, rows, dependence, treatments, .. } = self.checks;
        let rarer = |treatment: &TreatmentCheck| treatment.treated_rows.min(rows - treatment.treated_rows);
        let rare = treatments.iter().find(|treatment| rarer(treatment) < ROWS_TO_PASS);
        let blind_below = dependence.detectable_correlation.filter(|&size| size > DETECTABLE_TO_PASS);
        let held_out = format!("{patients} held-out patient{}", if *patients == 1 { "" } else { "s" });
        let (status, text) = if *patients < PATIENTS_TO_PASS {
            (Status::Warn, format!("Too few patients to tell: {held_out}, where a pass needs {PATIENTS_TO_PASS}."))
        } else if let Some(treatment) = rare {
            let (name, rows) = (&treatment.name, rarer(treatment));
            let side = if rows == treatment.treated_rows { "given" } else { "withheld" };
            let text = format!(
                "Too few patients to tell: `{name}` was {side} in {rows} held-out rows, where a pass needs \
                 {ROWS_TO_PASS}."
            );
            (Status::Warn, text)
        } else if let Some(size) = blind_below {
            let text = format!(
                "Too few patients to tell: a correlation below {size:.3} between treatments could go unseen, \
                 where a pass needs {DETECTABLE_TO_PASS}."
            );
            (Status::Warn, text)
        } else {
            (Status::Pass, format!("{held_out} with {rows} rows were checked."))
        };
        Finding { check: Check::Size, status, text }
    }

    fn overfitting(&self) -> Option<Finding> {
        let gap = self.checks.overfitting?;
        let status = overfitting_status(gap, self.settings);
        let lead = match status {
            Status::Pass => "No clear sign that the model has memorised its training patients",
            _ => "The model has memorised its training patients",
        };
        let (held_out, trained) = (gap.baseline, gap.baseline - gap.estimate);
        let text = format!("{lead}: its log-loss is {trained:.3} on them and {held_out:.3} on held-out patients.");
        Some(Finding { check: Check::Overfitting, status, text })
    }

    fn fit(&self) -> Option<Finding> {
        let (status, share, treatment) =
            self.worst(FIT, |treatment| Some((treatment.inputs.share(), treatment.inputs.p_value())))?;
        let text = gain_text(status, FIT, share, treatment, "A second model of the same inputs");
        Some(Finding { check: Check::Fit, status, text })
    }

    fn memory(&self) -> Option<Finding> {
        self.checks.treatments.first()?;
        let (status, text) = match self.worst(MEMORY, |of| of.memory.map(|gain| (gain.share(), gain.p_value()))) {
            Some((status, share, treatment)) => {
                let text = gain_text(status, MEMORY, share, treatment, "Adding earlier treatments and inputs");
                match status {
                    Status::Pass => (status, text),
                    _ if forgets_shared_history(self.checks) => (status, text),
                    _ => (Status::Warn, text + " Little of that history is shared between treatments."),
                }
            }
            None => (Status::Note, "Each unit has one row, so there is no history to remember.".into()),
        };
        Some(Finding { check: Check::Memory, status, text })
    }

    fn dependence(&self) -> Option<Finding> {
        let dependence = &self.checks.dependence;
        let (typical, p_value, pairs) = (dependence.typical_correlation?, dependence.p_value?, &dependence.pairs);
        let significance = self.settings.significance;
        let judged = pairs.iter().map(|pair| {
            let p_value = p_value.max(pair.p_value * pairs.len() as f64);
            (DEPENDENCE.status(pair.correlation.abs() / 2.0, p_value, significance), pair)
        });
        let (of_pair, pair) = judged.max_by(|first, second| {
            first.0.cmp(&second.0).then(first.1.correlation.abs().total_cmp(&second.1.correlation.abs()))
        })?;
        let status = of_pair.max(DEPENDENCE.status(typical, p_value, significance));
        let lead = match status {
            Status::Pass if p_value < significance => "The dependence left between treatments is too small to matter",
            Status::Pass => "No clear dependence is left between treatments",
            _ => "Treatments still depend on each other",
        };
        let p_value = if p_value < 0.001 { "p < 0.001".into() } else { format!("p = {p_value:.3}") };
        let mut text = format!("{lead} ({p_value}): the residuals of `{}` and `{}` ", pair.first, pair.second);
        text += &format!("correlate at {:+.3}", pair.correlation);
        text += &if pairs.len() > 1 { format!(", and a typical pair's at {typical:.3} in size.") } else { ".".into() };
        Some(Finding { check: Check::Dependence, status, text })
    }

    fn predictive(&self) -> Option<Finding> {
        self.checks.treatments.first()?;
        let Some(overall) = self.checks.predictive else {
            let text = "No step has enough held-out patients.".into();
            return Some(Finding { check: Check::Predictive, status: Status::Note, text });
        };
        let measure = |predictive: Predictive| (predictive.excess_loss.abs(), predictive.p_value);
        let (size, p_value) = measure(overall);
        let (mut status, mut shown, mut whose) =
            (EXCESS_LOSS.status(size, p_value, self.settings.significance), overall, String::new());
        if let Some((worst, _, treatment)) = self.worst(EXCESS_LOSS, |treatment| treatment.predictive.map(measure))
            && worst > status
        {
            (status, shown, whose) = (worst, treatment.predictive?, format!(" for `{}`", treatment.name));
        }
        let Predictive { mean_p_value, lower, upper, excess_loss, .. } = shown;
        let fault = if excess_loss > 0.0 { "overconfident" } else { "underconfident" };
        let reading = match status {
            Status::Pass if (lower..=upper).contains(&mean_p_value) => String::new(),
            Status::Pass if size < EXCESS_LOSS.0 => format!(" The gap, {size:.3} in log-loss, is too small to matter."),
            Status::Pass => " That could still be chance.".into(),
            _ => format!(" The model is {fault}, by {:.3} in log-loss.", excess_loss.abs()),
        };
        let text = format!(
            "The mean p-value over steps{whose} is {mean_p_value:.2}; a right model gives {lower:.2} to \
             {upper:.2}.{reading}"
        );
        Some(Finding { check: Check::Predictive, status, text })
    }

    fn calibration(&self) -> Option<Finding> {
        let (status, error, treatment) =
            self.worst(CALIBRATION, |treatment| Some((treatment.calibration_error, treatment.calibration_p_value)))?;
        let (name, points) = (&treatment.name, 100.0 * error);
        let text = match status {
            Status::Pass if error < CALIBRATION.0 => format!(
                "Beyond noise, predicted probabilities are within {points:.1} percentage points of the shares treated."
            ),
            Status::Pass => {
                format!("Probabilities of `{name}` are off by {points:.1} percentage points, perhaps by chance.")
            }
            _ => format!("Probabilities of `{name}` are off by {points:.1} percentage points."),
        };
        Some(Finding { check: Check::Calibration, status, text })
    }

    fn substitute(&self) -> Option<Finding> {
        let gain = self.checks.substitute?;
        let text = if gain.p_value() < self.settings.significance && gain.share() >= 0.001 {
            format!(
                "The substitute cuts the treatments' log-loss by {:.1}%, beyond the inputs and the last treatments.",
                100.0 * gain.share()
            )
        } else {
            "The substitute adds nothing clear to the inputs and the last treatments.".into()
        };
        Some(Finding { check: Check::Substitute, status: Status::Note, text })
    }
}

fn gain_text(status: Status, limits: Limits, share: f64, treatment: &TreatmentCheck, probe: &str) -> String {
    let cut = format!("{probe} cuts the log-loss of `{}` by {:.1}%", treatment.name, 100.0 * share);
    match status {
        Status::Pass if share < 0.0005 => format!("{probe} predicts no treatment any better."),
        Status::Pass if share < limits.0 => format!("{cut}, and no other by more: too little to matter."),
        Status::Pass => format!("{cut}, perhaps by chance."),
        _ => format!("{cut}."),
    }
}
