use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::parse::whole_rule;
use super::syntax::Operator;
use super::*;

/// The fourth row of a woman whose pressure falls by 10 a step, and who is on a vasopressor.
pub struct Ward;

pub const STEP: usize = 3;

impl Ward {
    pub fn bind(expression: &Expression) -> crate::error::Result<Bound> {
        Ok(bind(expression, &Self::symbols())?.0)
    }

    fn symbols() -> [Symbol; 7] {
        let (input, treatment) = (Known::Before, Known::Treatment);
        let columns = [
            ("mbp", "", input),
            ("lactate", "", input),
            ("sex", "F M", input),
            ("donor", "A F", input),
            ("vasopressor", "", treatment),
            ("antibiotic", "", treatment),
            ("score", "", Known::After),
        ];
        let levels = |levels: &str| levels.split_whitespace().map(String::from).collect();
        columns.map(|(name, categories, known)| Symbol { name: name.into(), levels: levels(categories), known })
    }
}

impl Chart for Ward {
    fn recorded(&self, column: usize, step: usize) -> f64 {
        [90.0 - 10.0 * step as f64, f64::NAN, 0.0, 1.0, 1.0, 0.0, if step == 1 { 7.0 } else { f64::NAN }][column]
    }
}

#[test]
fn unknown_values_make_neither_a_rule_nor_its_negation_hold() {
    for (text, truth) in [
        ("mbp<65 and prev(vasopressor)=1", Some(true)),
        ("mbp<prev(mbp) and prev(prev(mbp))=80 and prev(mbp, 3)>=90", Some(true)),
        ("mbp>65 and sex=M or sex='F'", Some(true)),
        ("mbp>65 and (sex=M or sex=F)", Some(false)),
        ("measured(mbp) and not measured(lactate) and prev(vasopressor)=yes", Some(true)),
        ("sex=`donor` and prev(score)=7 and not prev(measured(score)) and prev(vasopressor, 5)=0", Some(true)),
        ("lactate>2", None),
        ("not lactate>2", None),
        ("prev(mbp, 4)>0", None),
        ("lactate>2 or mbp<65", Some(true)),
        ("lactate>2 and mbp>-6.5e1", None),
        ("lactate>2 and mbp>65", Some(false)),
    ] {
        let value = Ward::bind(&whole_rule(text).unwrap()).unwrap().value(&Ward, STEP);
        assert_eq!((!value.is_nan()).then_some(value == 1.0), truth, "{text}");
    }
}

#[test]
fn a_rule_that_reads_the_future_or_can_never_hold_is_refused() {
    for (text, message) in [
        ("score>1", "use prev(score)"),
        ("vasopressor=1", "use prev(vasopressor)"),
        ("stay_length>1", "not among the columns known before treatment"),
        ("sex=W", "the categories of `sex` are F, M"),
        ("sex<2", "only = and != compare"),
        ("mbp=low", "`low` is not a number"),
        ("mbp=`sex`", "one side has numbers"),
    ] {
        let error = Ward::bind(&whole_rule(text).unwrap()).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn terms_stand_for_their_products_and_have_a_value_in_every_row() {
    let value =
        |factor: &TermFactor| bind_filled(&factor.value, &Ward::symbols(), &|_| 4.0).unwrap().value(&Ward, STEP);
    let values = |text| {
        parse_term(text).unwrap().iter().map(|factors| factors.iter().map(value).product()).collect::<Vec<f64>>()
    };
    assert_eq!(values("mbp^2*lactate:sum(prev(vasopressor))"), [3600.0, 12.0, 43200.0]);
    assert_eq!(values("mean(mbp)*(lactate<9)"), [75.0, 0.0, 0.0]);
    assert_eq!(values("log(lactate^0.5)*prev(mbp, 4)"), [2.0_f64.ln(), 0.0, 0.0]);
    assert!(parse_term("factor(mbp)").unwrap()[0][0].is_category && parse_term("mbp^two").is_err());
}

fn readings() -> impl Strategy<Value = Expression> {
    let parts = ("[a-z][a-z0-9_. é-]{0,4}|and|prev|7", 0..4usize, any::<bool>());
    parts.prop_map(|(column, lag, measured)| Expression::Reading(Reading { column, lag, measured }))
}

pub fn rules() -> impl Strategy<Value = Expression> {
    let operator = prop::sample::select(Operator::ALL.to_vec());
    let operand = prop_oneof![readings(), (-1e3..1e3f64).prop_map(|value| Expression::Constant(value.to_string()))];
    let category = "[A-D][a-d :/']{0,4}".prop_map(|text| (Operator::EQUAL, Expression::Constant(text)));
    let comparison = (readings(), prop_oneof![(operator, operand), category])
        .prop_map(|(left, (operator, right))| Expression::Compare(Box::new(left), operator, Box::new(right)));
    comparison.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|rule| Expression::Not(Box::new(rule))),
            prop::collection::vec(inner.clone(), 2..4).prop_map(Expression::All),
            prop::collection::vec(inner, 2..4).prop_map(Expression::Any),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_printed_rule_reads_back_the_same(rule in rules()) {
        prop_assert_eq!(whole_rule(&rule.to_string()).unwrap(), rule);
    }
}
