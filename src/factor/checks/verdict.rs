//! From findings to one verdict. A fault needs both significance and size; a pass needs enough patients.

use std::cmp::Reverse;

use itertools::Itertools;

use super::findings::{self, finding};
use super::limits::PATIENTS_TO_FAIL;
use super::{Check, Checks, FindingCode, Status, Verdict};

/// Fills in the findings, the verdict and its reasons.
pub(super) fn judge(checks: &mut Checks) {
    let found = findings::of_figures(checks);
    let lack = findings::lack_of_patients(checks, &found);
    let is_small = lack.is_some();
    let no_model = checks.no_model.map(|_| finding(Check::Model, Status::Warn, FindingCode::NoModel));
    let enough = no_model.is_none().then(|| finding(Check::Size, Status::Pass, FindingCode::Nothing));
    checks.findings = no_model.into_iter().chain(lack.or(enough)).chain(found).collect();
    for finding in &mut checks.findings {
        match finding.status {
            Status::Pass if is_small => finding.status = Status::Note,
            Status::Fail if checks.patients < PATIENTS_TO_FAIL => finding.status = Status::Warn,
            _ => {}
        }
    }

    let faults = checks.findings.iter().filter(|finding| finding.status >= Status::Warn);
    let faults = faults.sorted_by_key(|finding| Reverse(finding.status)).collect_vec();
    checks.verdict = match faults.first().map(|finding| finding.status) {
        None => Verdict::Pass,
        Some(Status::Fail) => Verdict::Fail,
        Some(_) => Verdict::Warn,
    };
    checks.reasons = faults.iter().map(|finding| finding.check).collect();
    checks.dependence.flagged = checks.reasons.contains(&Check::Dependence);
}
