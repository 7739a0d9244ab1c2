//! From findings to one verdict. A fault needs both significance and size; a pass needs enough patients.

use std::cmp::Reverse;

use itertools::Itertools;

use super::findings::{self, Found};
use super::limits::{PATIENTS_TO_FAIL, Reading};
use super::{Check, Checks, Finding, Status, Verdict, wording};
use crate::factor::Absence;

/// Fills in the findings, the verdict and the advice. `is_sampled` says that the panel had more rows to check.
pub(super) fn judge(checks: &mut Checks, absence: Option<Absence>, is_sampled: bool) {
    let found = findings::of_figures(checks);
    let size = findings::size(checks, &found);
    let is_small = size.reading != Reading::Fine;
    let preamble = [absence.map(findings::no_model), (is_small || absence.is_none()).then_some(size)];
    let finding = |Found { check, reading, text }| {
        let status = match reading.into() {
            Status::Pass if is_small => Status::Note,
            Status::Fail if checks.patients < PATIENTS_TO_FAIL => Status::Warn,
            status => status,
        };
        Finding { check, status, text }
    };
    checks.findings = preamble.into_iter().flatten().chain(found).map(finding).collect();

    let faults = checks.findings.iter().filter(|finding| finding.status >= Status::Warn);
    let faults = faults.sorted_by_key(|finding| Reverse(finding.status)).collect_vec();
    checks.verdict = match faults.first().map(|finding| finding.status) {
        None => Verdict::Pass,
        Some(Status::Fail) => Verdict::Fail,
        Some(_) => Verdict::Warn,
    };
    checks.reasons = faults.iter().map(|finding| finding.check).collect();
    checks.dependence.flagged = checks.reasons.contains(&Check::Dependence);
    (checks.headline, checks.meaning) = wording::summary(checks);
    checks.advice = wording::advice(checks, absence, is_sampled);
}
