//! The grammar of plans and rules.
//!
//! ```text
//! plan       = [label ":"] ("natural" | assignment {"," assignment})
//! assignment = name "=" action ["*" count] {"/" action ["*" count]}
//! action     = "0" | "1" | "natural" | ["start"] "if" rule
//! rule       = all {"or" all}
//! all        = condition {"and" condition}
//! condition  = "not" condition | "(" rule ")" | reading [operator (constant | reading)]
//! reading    = name | "measured(" name ")" | "prev(" reading ["," count] ")"
//! ```

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, cut_err, delimited, eof, fail, opt, preceded, terminated};
use winnow::error::{ContextError, ErrMode};
use winnow::token::{take_till, take_while};
use winnow::{ModalResult, Parser};

use super::{Action, Comparison, Operand, Operator, Reading, Rule};
use crate::error::{Error, Result};

/// The most steps in a sequence, and the longest lag.
const MAX_STEPS: usize = 10_000;
/// Keeps the recursion off the end of the stack.
const MAX_NESTING: usize = 32;
const QUOTES: [char; 3] = ['`', '"', '\''];
const KEYWORDS: [&str; 3] = ["and", "or", "not"];

/// The context of an error is what was expected, in words.
type Expected = ContextError<&'static str>;
type Parsed<T> = ModalResult<T, Expected>;
type Assignment = (String, Vec<Action>);

/// A plan's label, and its assignments: none for `natural`.
pub(super) fn whole_plan(text: &str) -> Result<(Option<String>, Vec<Assignment>)> {
    run("plan", text, plan, "`,` and another treatment, `/` and another step, or the end")
}

pub(super) fn whole_rule(text: &str) -> Result<Rule> {
    run("rule", text, |input| rule(input, 0), "`and`, `or` or the end")
}

pub(super) fn whole_reading(text: &str) -> Result<Reading> {
    run("column", text, |input| reading(input, 0), "the end")
}

/// Whether a name or category can be written without quotes.
pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_word) && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword))
}

pub(super) fn spell_name(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { format!("`{name}`") }
}

pub(super) fn constant_number(text: &str) -> Option<f64> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" => Some(1.0),
        "false" | "no" => Some(0.0),
        number => number.parse().ok().filter(|value: &f64| value.is_finite()),
    }
}

fn run<T>(what: &str, text: &str, parser: fn(&mut &str) -> Parsed<T>, follows: &'static str) -> Result<T> {
    terminated(parser, expect(follows, eof)).parse(text).map_err(|error| {
        let expected = error.inner().context().next().copied().unwrap_or(follows);
        let caret = " ".repeat(text[..error.offset()].chars().count());
        Error::usage(format!("cannot read this {what}:\n  {text}\n  {caret}^ expected {expected}"))
    })
}

/// Skips spaces, and fails for good at that place if `parser` does not match.
fn expect<'a, T>(
    expected: &'static str,
    parser: impl Parser<&'a str, T, ErrMode<Expected>>,
) -> impl Parser<&'a str, T, ErrMode<Expected>> {
    preceded(multispace0, cut_err(alt((parser, fail.context(expected)))))
}

fn is_word(character: char) -> bool {
    !character.is_whitespace() && !"=<>!(),/:*&|;".contains(character) && !QUOTES.contains(&character)
}

fn word<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    preceded(multispace0, take_while(1.., is_word)).parse_next(input)
}

/// Consumes the keyword if it is next.
fn keyword(input: &mut &str, keyword: &str) -> Parsed<bool> {
    Ok(opt(word.verify(|found: &str| found.eq_ignore_ascii_case(keyword))).parse_next(input)?.is_some())
}

/// Consumes the symbol if it is next.
fn symbol(input: &mut &str, symbol: char) -> Parsed<bool> {
    Ok(opt((multispace0, symbol)).parse_next(input)?.is_some())
}

fn quoted<'a>(quote: char) -> impl Parser<&'a str, &'a str, ErrMode<Expected>> {
    delimited((multispace0, quote), take_till(1.., quote), expect("the closing quote", quote))
}

fn name(input: &mut &str) -> Parsed<String> {
    alt((quoted('`'), quoted('"'), quoted('\''), word.verify(is_plain))).map(str::to_owned).parse_next(input)
}

fn count(input: &mut &str) -> Parsed<usize> {
    let steps = digit1.parse_to().verify(|steps: &usize| (1..=MAX_STEPS).contains(steps));
    expect("a number of steps from 1 to 10000", steps).parse_next(input)
}

fn plan(input: &mut &str) -> Parsed<(Option<String>, Vec<Assignment>)> {
    let label = take_till(1.., (':', QUOTES)).map(str::trim).verify(|label: &str| !label.is_empty());
    let label = opt(terminated(label, ':')).parse_next(input)?.map(str::to_owned);
    if input.trim().eq_ignore_ascii_case("natural") {
        *input = &input[input.len()..];
        return Ok((label, vec![]));
    }
    let mut assignments = vec![assignment(input)?];
    while symbol(input, ',')? {
        assignments.push(assignment(input)?);
    }
    Ok((label, assignments))
}

fn assignment(input: &mut &str) -> Parsed<Assignment> {
    let treatment = expect("a treatment, as in 'off: vasopressor=0', or `natural`", name).parse_next(input)?;
    let expected = match constant_number(&treatment) {
        Some(_) => "`/` between steps, as in vasopressor=1/1/0; a comma comes between treatments",
        None => "`=` and what to give, as in 'off: vasopressor=0'",
    };
    expect(expected, '=').parse_next(input)?;
    let mut actions = vec![];
    loop {
        let action = expect("0, 1, `natural`, `if RULE` or `start if RULE`", action).parse_next(input)?;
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
        (_, Some(0.0)) => Ok(Action::Set(false)),
        (_, Some(1.0)) => Ok(Action::Set(true)),
        ("natural", _) => Ok(Action::Natural),
        ("if" | "when", _) => rule(input, 0).map(Action::If),
        ("start", _) if keyword(input, "if")? || keyword(input, "when")? => rule(input, 0).map(Action::StartIf),
        _ => fail.parse_next(input),
    }
}

fn rule(input: &mut &str, depth: usize) -> Parsed<Rule> {
    joined(input, "or", Rule::Any, &|input| joined(input, "and", Rule::All, &|input| condition(input, depth)))
}

fn joined(
    input: &mut &str,
    joint: &str,
    join: fn(Vec<Rule>) -> Rule,
    part: &dyn Fn(&mut &str) -> Parsed<Rule>,
) -> Parsed<Rule> {
    let mut parts = vec![part(input)?];
    while keyword(input, joint)? {
        parts.push(part(input)?);
    }
    Ok(if parts.len() == 1 { parts.swap_remove(0) } else { join(parts) })
}

fn condition(input: &mut &str, depth: usize) -> Parsed<Rule> {
    if depth > MAX_NESTING {
        return expect("at most 32 levels of nesting", fail).parse_next(input);
    }
    if keyword(input, "not")? {
        return Ok(Rule::Not(Box::new(condition(input, depth + 1)?)));
    }
    if symbol(input, '(')? {
        let inner = rule(input, depth + 1)?;
        expect("`and`, `or` or `)`", ')').parse_next(input)?;
        return Ok(inner);
    }
    let reading = reading(input, depth)?;
    let (operator, operand) = match opt(operator).parse_next(input)? {
        None if reading.measured => (Operator::Equal, constant("1")),
        None => return expect("<, <=, =, !=, >= or >, as in mbp<65", fail).parse_next(input),
        Some(operator) => (operator, operand(input, operator, depth)?),
    };
    Ok(Rule::Compare(Comparison { reading, operator, operand }))
}

fn operator(input: &mut &str) -> Parsed<Operator> {
    let symbols = take_while(1..=2, ['<', '>', '=', '!']).verify_map(|symbols| match symbols {
        "<" => Some(Operator::Less),
        "<=" => Some(Operator::AtMost),
        "=" | "==" => Some(Operator::Equal),
        "!=" | "<>" => Some(Operator::Unequal),
        ">=" => Some(Operator::AtLeast),
        ">" => Some(Operator::Greater),
        _ => None,
    });
    preceded(multispace0, symbols).parse_next(input)
}

fn constant(text: &str) -> Operand {
    Operand::Constant { text: text.to_owned(), number: constant_number(text) }
}

/// A bare word is a category after `=` and `!=`, and a column after the operators that need numbers.
fn operand(input: &mut &str, operator: Operator, depth: usize) -> Parsed<Operand> {
    let mut rest = *input;
    let text = opt(alt((quoted('"'), quoted('\''), word.verify(is_plain)))).parse_next(&mut rest);
    match text {
        Ok(Some(text))
            if !rest.trim_start().starts_with('(') && (!operator.orders() || constant_number(text).is_some()) =>
        {
            *input = rest;
            return Ok(constant(text));
        }
        Ok(None) if !rest.trim_start().starts_with('`') => {
            return expect("a number, a category or a column", fail).parse_next(input);
        }
        _ => {}
    }
    reading(input, depth).map(Operand::Reading)
}

fn reading(input: &mut &str, depth: usize) -> Parsed<Reading> {
    let start = *input;
    let first = expect("a column, as in mbp<65", name).parse_next(input)?;
    if !symbol(input, '(')? {
        return Ok(Reading { column: first, lag: 0, measured: false });
    }
    let result = match first.to_ascii_lowercase().as_str() {
        "measured" => Reading { column: expect("a column", name).parse_next(input)?, lag: 0, measured: true },
        "prev" if depth <= MAX_NESTING => {
            let inner = reading(input, depth + 1)?;
            Reading { lag: inner.lag + if symbol(input, ',')? { count(input)? } else { 1 }, ..inner }
        }
        _ => {
            *input = start;
            return expect("a column, prev(COLUMN) or measured(COLUMN)", fail).parse_next(input);
        }
    };
    expect("`)`", ')').parse_next(input)?;
    Ok(result)
}
