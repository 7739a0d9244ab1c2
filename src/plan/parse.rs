//! The grammar of plans. That of a rule is in [`crate::expression::parse`].
//!
//! ```text
//! plan       = [label ":"] ("natural" | sequence {"," sequence})
//! sequence   = name "=" action ["*" count] {"/" action ["*" count]}
//! action     = "0" | "1" | "natural" | ["start"] "if" rule
//! ```

use winnow::Parser;
use winnow::combinator::{fail, opt, terminated};
use winnow::token::take_till;

use super::action::Action;
use crate::error::Result;
use crate::expression::parse::{
    MAX_STEPS, Parsed, QUOTES, constant_number, count, expect, joined, keyword, name, rule, run, symbol, word,
};
use crate::panel::TreatmentKind;

/// What a step of a plan may be, for help texts.
pub const PLAN_STEPS: &str = "0, 1, `natural`, `if RULE` or `start if RULE`";

/// A treatment's name, and its actions by step.
type Sequence = (String, Vec<Action>);

/// The label, and the sequences, of which `natural` has none.
pub(super) fn whole_plan(text: &str) -> Result<(Option<String>, Vec<Sequence>)> {
    run("plan", text, plan, "`,` and another treatment, `/` and another step, or the end")
}

fn plan(input: &mut &str) -> Parsed<(Option<String>, Vec<Sequence>)> {
    let label = take_till(1.., (':', QUOTES)).map(str::trim).verify(|label: &str| !label.is_empty());
    let label = opt(terminated(label, ':')).parse_next(input)?.map(str::to_owned);
    if input.trim().eq_ignore_ascii_case("natural") {
        *input = &input[input.len()..];
        return Ok((label, vec![]));
    }
    Ok((label, joined(input, |input| symbol(input, ','), sequence)?))
}

fn sequence(input: &mut &str) -> Parsed<Sequence> {
    let treatment = expect("a treatment, as in 'off: vasopressor=0', or `natural`", name).parse_next(input)?;
    let expected = match constant_number(&treatment) {
        Some(_) => "`/` between steps, as in vasopressor=1/1/0; a comma comes between treatments",
        None => "`=` and what to give, as in 'off: vasopressor=0'",
    };
    expect(expected, '=').parse_next(input)?;
    let mut actions = vec![];
    loop {
        let action = expect(PLAN_STEPS, action).parse_next(input)?;
        let repeats = if symbol(input, '*')? { count(input)? } else { 1 };
        if actions.len() + repeats > MAX_STEPS {
            return expect("at most 10000 steps", fail).parse_next(input);
        }
        actions.extend(std::iter::repeat_n(action, repeats));
        if !symbol(input, '/')? {
            return Ok((treatment, actions));
        }
    }
}

fn action(input: &mut &str) -> Parsed<Action> {
    let first = word.parse_next(input)?.to_ascii_lowercase();
    match (first.as_str(), constant_number(&first)) {
        (_, Some(value)) if TreatmentKind::Binary.allows(value) => Ok(Action::Set(value.abs() as f32)),
        ("natural", _) => Ok(Action::Natural),
        ("if" | "when", _) => rule(input, 0).map(Action::If),
        ("start", _) if keyword(input, "if")? || keyword(input, "when")? => rule(input, 0).map(Action::StartIf),
        _ => fail.parse_next(input),
    }
}
