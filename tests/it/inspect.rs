//! `deconf inspect`: roles, validation and the summary.

use crate::support::Scratch;

#[test]
fn counts_the_cohort() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "id,t,a,y\n1,0,0,1.5\n1,1,1,2.5\n2,0,1,\n");
    let summary = scratch.json("inspect p.csv --id id --time t --treatments a --outcomes y --outcome-timing after");
    assert_eq!((&summary["units"], &summary["rows"]), (&2.into(), &3.into()));
}
