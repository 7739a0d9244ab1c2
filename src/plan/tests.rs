use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn treatments() -> Vec<String> {
    ["antibiotic", "vasopressor", "mech vent"].map(String::from).to_vec()
}

fn plan(text: &str) -> Plan {
    Plan::parse(text, &treatments()).unwrap()
}

fn history(reading: &Reading) -> Value<'static> {
    match (reading.column.as_str(), reading.lag, reading.measured) {
        ("mbp", 0, true) => Value::Number(1.0),
        (_, _, true) => Value::Number(0.0),
        ("mbp", lag, _) => Value::Number(60.0 + 10.0 * lag as f64),
        ("vasopressor", 1, _) => Value::Number(1.0),
        ("antibiotic", 1, _) => Value::Number(0.0),
        ("sex", ..) => Value::Text("F"),
        _ => Value::Number(f64::NAN),
    }
}

#[test]
fn the_last_value_of_a_sequence_repeats() {
    let plan = plan("short course : Antibiotic = 1*2/1/0, `mech vent`=0");
    assert_eq!(plan.name, "short course");
    assert_eq!(plan.sequences().unwrap(), [Some(vec![true, true, true, false]), None, Some(vec![false])]);
    assert_eq!(plan.decide(0, 99, &history), Some(false));
    assert_eq!(plan.decide(1, 0, &history), None);
    assert_eq!(plan.left_out().collect_vec(), ["vasopressor"]);
    assert_eq!(
        plan.describe(),
        "antibiotic in steps 1 to 3, then no antibiotic from step 4 on; no mech vent at every step"
    );
}

#[test]
fn rules_and_the_natural_course_decide_by_step() {
    let late = plan("vasopressor=0/if mbp<65/if mbp>65/start if mbp>65/natural, antibiotic=start if mbp>65");
    let given = (0..6).map(|offset| late.decide(1, offset, &history)).collect_vec();
    assert_eq!(given, [Some(false), Some(true), Some(false), Some(true), None, None]);
    assert_eq!(late.decide(0, 0, &history), Some(false));
    assert!(late.sequences().is_err());
    assert_eq!(plan("natural"), Plan::natural(&treatments()));
    assert_eq!(plan("vasopressor=1"), Plan::single(&treatments(), 1, true));
}

#[test]
fn unknown_values_make_neither_a_rule_nor_its_negation_hold() {
    for (text, truth) in [
        ("mbp<65 and prev(vasopressor)=1", Some(true)),
        ("mbp<prev(mbp) and prev(prev(mbp))=80 and prev(mbp, 3)>=90", Some(true)),
        ("mbp>65 and sex=M or sex='F'", Some(true)),
        ("mbp>65 and (sex=M or sex=F)", Some(false)),
        ("measured(mbp) and not measured(lactate) and prev(vasopressor)=yes", Some(true)),
        ("lactate>2", None),
        ("not lactate>2", None),
        ("lactate>2 or mbp<65", Some(true)),
        ("lactate>2 and mbp>-6.5e1", None),
        ("lactate>2 and mbp>65", Some(false)),
    ] {
        assert_eq!(Rule::parse(text).unwrap().truth(&history), truth, "{text}");
    }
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
        ("vasopressor=if antibiotic=1", "use prev(antibiotic)"),
        (&deep, "levels of nesting"),
    ] {
        let error = Plan::parse(text, &treatments()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(Plan::parse_all(&["a: vasopressor=0".into(), "a: natural".into()], &treatments()).is_err());
}

fn readings() -> impl Strategy<Value = Reading> {
    ("[a-z][a-z0-9_. é-]{0,4}|and|prev|7", 0..4usize, any::<bool>()).prop_map(|(column, lag, measured)| Reading {
        column,
        lag,
        measured,
    })
}

fn rules() -> impl Strategy<Value = Rule> {
    use Operator::*;
    let operator = prop::sample::select(vec![Less, AtMost, Equal, Unequal, AtLeast, Greater]);
    let operand = prop_oneof![
        readings().prop_map(Operand::Reading),
        (-1e3..1e3f64).prop_map(|value| Operand::Constant { text: value.to_string(), number: Some(value) }),
    ];
    let category = "[A-D][a-d :/']{0,4}".prop_map(|text| (Equal, Operand::Constant { text, number: None }));
    let comparison = (readings(), prop_oneof![(operator, operand), category])
        .prop_map(|(reading, (operator, operand))| Rule::Compare(Comparison { reading, operator, operand }));
    comparison.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|rule| Rule::Not(Box::new(rule))),
            prop::collection::vec(inner.clone(), 2..4).prop_map(Rule::All),
            prop::collection::vec(inner, 2..4).prop_map(Rule::Any),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_printed_rule_reads_back_the_same(rule in rules()) {
        prop_assert_eq!(&Rule::parse(&rule.to_string()).unwrap(), &rule);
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
