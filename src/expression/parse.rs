//! The grammar of rules, and the tokens that plans and model terms share with it.
//!
//! ```text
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

use super::syntax::{Expression, Operator, Reading, is_plain, is_word};
pub use super::syntax::{QUOTES, constant_number, spell_name};
use crate::error::{Error, Result};

/// The most steps in a sequence, and the longest lag.
pub const MAX_STEPS: usize = 10_000;
/// Keeps the recursion off the end of the stack.
pub const MAX_NESTING: usize = 32;

/// The context of an error is what was expected, in words.
type Expected = ContextError<&'static str>;
pub type Parsed<T> = ModalResult<T, Expected>;

/// Reads a rule such as `mbp<65 and prev(vasopressor)=0`.
pub fn whole_rule(text: &str) -> Result<Expression> {
    run("rule", text, |input| rule(input, 0), "`and`, `or` or the end")
}

/// Reads `mbp`, `prev(mbp, 2)` or `measured(lactate)`.
pub fn whole_reading(text: &str) -> Result<Reading> {
    run("column", text, |input| reading(input, 0), "the end")
}

/// Parses all of `text`. `follows` says what could go on where the parser stops.
pub fn run<T>(what: &str, text: &str, parser: fn(&mut &str) -> Parsed<T>, follows: &'static str) -> Result<T> {
    terminated(parser, expect(follows, eof)).parse(text).map_err(|error| {
        let expected = error.inner().context().next().copied().unwrap_or(follows);
        let caret = " ".repeat(text[..error.offset()].chars().count());
        Error::usage(format!("cannot read this {what}:\n  {text}\n  {caret}^ expected {expected}"))
    })
}

/// Skips spaces, and fails for good at that place if `parser` does not match.
pub fn expect<'a, T>(
    expected: &'static str,
    parser: impl Parser<&'a str, T, ErrMode<Expected>>,
) -> impl Parser<&'a str, T, ErrMode<Expected>> {
    preceded(multispace0, cut_err(alt((parser, fail.context(expected)))))
}

pub fn word<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    preceded(multispace0, take_while(1.., is_word)).parse_next(input)
}

/// Consumes the keyword if it is next.
pub fn keyword(input: &mut &str, keyword: &str) -> Parsed<bool> {
    Ok(opt(word.verify(|found: &str| found.eq_ignore_ascii_case(keyword))).parse_next(input)?.is_some())
}

/// Consumes the symbol if it is next.
pub fn symbol(input: &mut &str, symbol: char) -> Parsed<bool> {
    Ok(opt((multispace0, symbol)).parse_next(input)?.is_some())
}

fn quoted<'a>(quote: char) -> impl Parser<&'a str, &'a str, ErrMode<Expected>> {
    delimited((multispace0, quote), take_till(1.., quote), expect("the closing quote", quote))
}

pub fn name(input: &mut &str) -> Parsed<String> {
    alt((quoted('`'), quoted('"'), quoted('\''), word.verify(is_plain))).map(str::to_owned).parse_next(input)
}

pub fn count(input: &mut &str) -> Parsed<usize> {
    let steps = digit1.parse_to().verify(|steps: &usize| (1..=MAX_STEPS).contains(steps));
    expect("a number of steps from 1 to 10000", steps).parse_next(input)
}

/// One or more of `part`, for as long as `joint` finds what comes between them.
pub fn joined<T>(
    input: &mut &str,
    joint: impl Fn(&mut &str) -> Parsed<bool>,
    part: impl Fn(&mut &str) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut parts = vec![part(input)?];
    while joint(input)? {
        parts.push(part(input)?);
    }
    Ok(parts)
}

pub fn rule(input: &mut &str, depth: usize) -> Parsed<Expression> {
    let join = |mut parts: Vec<_>, join: fn(_) -> _| if parts.len() == 1 { parts.swap_remove(0) } else { join(parts) };
    let conditions = |input: &mut &str| joined(input, |input| keyword(input, "and"), |input| condition(input, depth));
    let all = |input: &mut &str| Ok(join(conditions(input)?, Expression::All));
    Ok(join(joined(input, |input| keyword(input, "or"), all)?, Expression::Any))
}

fn condition(input: &mut &str, depth: usize) -> Parsed<Expression> {
    if depth > MAX_NESTING {
        return expect("at most 32 levels of nesting", fail).parse_next(input);
    }
    if keyword(input, "not")? {
        return Ok(Expression::Not(Box::new(condition(input, depth + 1)?)));
    }
    if symbol(input, '(')? {
        let inner = rule(input, depth + 1)?;
        expect("`and`, `or` or `)`", ')').parse_next(input)?;
        return Ok(inner);
    }
    let reading = reading(input, depth)?;
    let (operator, operand) = match opt(operator).parse_next(input)? {
        None if reading.measured => return Ok(Expression::is_one(reading)),
        None => return expect("<, <=, =, !=, >= or >, as in mbp<65", fail).parse_next(input),
        Some(operator) => (operator, operand(input, operator, depth)?),
    };
    Ok(Expression::Compare(Box::new(Expression::Reading(reading)), operator, Box::new(operand)))
}

fn operator(input: &mut &str) -> Parsed<Operator> {
    let symbols = take_while(1..=2, ['<', '>', '=', '!']).verify_map(|symbols| match symbols {
        "==" => Some(Operator::EQUAL),
        "<>" => Some(Operator::UNEQUAL),
        _ => Operator::ALL.into_iter().find(|operator| operator.symbol == symbols),
    });
    preceded(multispace0, symbols).parse_next(input)
}

/// A bare word is a category after `=` and `!=`, and a column after the operators that need numbers.
fn operand(input: &mut &str, operator: Operator, depth: usize) -> Parsed<Expression> {
    let mut rest = *input;
    let text = opt(alt((quoted('"'), quoted('\''), word.verify(is_plain)))).parse_next(&mut rest);
    let is_constant = |text| !operator.orders() || constant_number(text).is_some();
    match (text, rest.trim_start()) {
        (Ok(Some(text)), next) if !next.starts_with('(') && is_constant(text) => {
            *input = rest;
            Ok(Expression::Constant(text.to_owned()))
        }
        (Ok(None), next) if !next.starts_with('`') => {
            expect("a number, a category or a column", fail).parse_next(input)
        }
        _ => reading(input, depth).map(Expression::Reading),
    }
}

pub fn reading(input: &mut &str, depth: usize) -> Parsed<Reading> {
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
