use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::action::Action;
use super::*;
use crate::expression::tests::{STEP, Ward, rules};

fn treatments() -> Vec<String> {
    ["antibiotic", "vasopressor", "mech vent"].map(String::from).to_vec()
}

fn plan(text: &str) -> Plan {
    Plan::parse(text, &treatments()).unwrap()
}

/// What a plan gives at an offset, where the clinicians would give 0.5.
fn given(plan: &Plan, treatment: usize, offset: usize) -> f32 {
    plan.policy(&mut Ward::bind).unwrap().intervention(offset, &Ward, STEP).value(treatment, 0.5)
}

#[test]
fn the_last_value_of_a_sequence_repeats() {
    let plan = plan("short course : Antibiotic = 1*2/1/0, `mech vent`=0");
    assert_eq!(plan.name, "short course");
    assert_eq!(plan.sequences().unwrap(), [Some(vec![1.0, 1.0, 1.0, 0.0]), None, Some(vec![0.0])]);
    assert_eq!([given(&plan, 0, 99), given(&plan, 1, 0)], [0.0, 0.5]);
    assert_eq!(plan.left_out().collect_vec(), ["vasopressor"]);
    assert_eq!(
        plan.describe(),
        "antibiotic in steps 1 to 3, then no antibiotic from step 4 on; no mech vent at every step"
    );
}

#[test]
fn rules_and_the_natural_course_decide_by_step() {
    let late = plan("vasopressor=0/if mbp<65/if mbp>65/start if mbp>65/natural, antibiotic=start if mbp>65");
    assert_eq!((0..6).map(|offset| given(&late, 1, offset)).collect_vec(), [0.0, 1.0, 0.0, 1.0, 0.5, 0.5]);
    assert_eq!(given(&late, 0, 0), 0.0);
    assert!(late.sequences().is_err());
    assert_eq!(plan("natural"), Plan::natural(&treatments()));
    assert_eq!(plan("vasopressor=1"), Plan::single(&treatments(), 1, 1.0));
}

#[test]
fn errors_point_at_the_place_and_say_what_belongs_there() {
    let deep = format!("vasopressor=if {}", "(".repeat(100_000));
    for (text, message) in [
        ("a: vasopressor=2", "\n  a: vasopressor=2\n                 ^ expected 0, 1, `natural`"),
        ("vasopressor", "^ expected `=`"),
        ("", "^ expected a treatment"),
        ("vasopressor=1/", "^ expected 0, 1"),
        ("vasopressor=1*0", "^ expected a number of steps"),
        ("vasopressor=if mbp", "^ expected <, <="),
        ("vasopressor=if mbp< and x=1", "^ expected a number, a category"),
        ("vasopressor=if (mbp<65", "^ expected `and`, `or` or `)`"),
        ("vasopressor=if lag(mbp)<65", "^ expected a column, prev"),
        ("vasopressor=if sex='F", "^ expected the closing quote"),
        ("vasopressor=0 antibiotic=1", "^ expected `,` and another treatment"),
        ("vasopresor=0", "the treatments are antibiotic, vasopressor"),
        ("vasopressor=0, vasopressor=1", "set twice"),
        (&deep, "levels of nesting"),
    ] {
        let error = Plan::parse(text, &treatments()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(Plan::parse_all(&["a: vasopressor=0".into(), "a: natural".into()], &treatments()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_printed_rule_reads_back_within_a_plan(rule in rules()) {

        let plan = plan(&format!("p: vasopressor=0/start if {rule}*2/natural, antibiotic=if {rule}"));
        prop_assert_eq!(plan.action(1, 2), &Action::StartIf(rule.clone()));
        prop_assert_eq!(plan.action(0, 2), &Action::If(rule));
    }

    #[test]
    fn any_text_is_refused_or_reads_back_the_same(
        text in "(p:)?vasopressor=([01/*,:=<>()'\"` é]|if |start |natural|not |and |prev\\(|x<1|antibiotic=){0,8}"
    ) {
        match Plan::parse(&text, &treatments()) {
            Ok(first) => prop_assert_eq!(plan(&first.to_string()).to_string(), first.to_string()),
            Err(error) => prop_assert!(error.to_string().contains(&text)),
        }
    }
}
