//! The grammar of model terms.
//!
//! ```text
//! term       = product {"*" product}        every product of some of them
//! product    = factor {":" factor}
//! factor     = "factor(" number ")" | number
//! number     = value ["^" constant]
//! value      = "(" rule ")" | "log(" number ")" | ("sum" | "mean") "(" reading ")" | reading
//! ```

use itertools::Itertools;
use winnow::Parser;
use winnow::ascii::multispace0;
use winnow::combinator::{fail, opt, preceded};
use winnow::token::take_while;

use super::parse::{MAX_NESTING, Parsed, expect, joined, reading, rule, run, symbol, word};
use super::syntax::{Expression, Reading, constant_number, is_word};
use crate::error::Result;

/// Past this many parts, `a*b*...` stands for over a thousand products.
const MOST_CROSSED: usize = 10;

/// One part of a product.
#[derive(Debug, Clone, PartialEq)]
pub struct TermFactor {
    pub value: Expression,
    /// Whether each of its values is to get a column.
    pub is_category: bool,
}

/// The products that a term stands for: `a*b` is `a`, `b` and `a:b`.
pub fn parse_term(text: &str) -> Result<Vec<Vec<TermFactor>>> {
    let crossed = run("model term", text, term, "`*`, `:`, `^` or the end")?;
    Ok(crossed.into_iter().powerset().skip(1).map(|products| products.concat()).collect())
}

fn term(input: &mut &str) -> Parsed<Vec<Vec<TermFactor>>> {
    let mut crossed = vec![];
    while crossed.is_empty() || symbol(input, '*')? {
        if crossed.len() == MOST_CROSSED {
            return expect("at most 10 parts joined by `*`", fail).parse_next(input);
        }
        crossed.push(joined(input, |input| symbol(input, ':'), factor)?);
    }
    Ok(crossed)
}

fn factor(input: &mut &str) -> Parsed<TermFactor> {
    let category = call(input, "factor", |input| number(input, 0))?;
    Ok(TermFactor { is_category: category.is_some(), value: category.map_or_else(|| number(input, 0), Ok)? })
}

/// The argument of `function(argument)`, if that is next.
fn call<T>(input: &mut &str, function: &str, argument: impl Fn(&mut &str) -> Parsed<T>) -> Parsed<Option<T>> {
    if opt((multispace0, function, '(')).parse_next(input)?.is_none() {
        return Ok(None);
    }
    let argument = argument(input)?;
    expect("`)`", ')').parse_next(input)?;
    Ok(Some(argument))
}

fn number(input: &mut &str, depth: usize) -> Parsed<Expression> {
    let base = value(input, depth)?;
    if !symbol(input, '^')? {
        return Ok(base);
    }
    Ok(Expression::Power(Box::new(base), expect("a number", word.verify_map(constant_number)).parse_next(input)?))
}

fn value(input: &mut &str, depth: usize) -> Parsed<Expression> {
    if depth > MAX_NESTING {
        return expect("at most 32 levels of nesting", fail).parse_next(input);
    }
    if let Some(rule) = call(input, "", |input| rule(input, depth + 1))? {
        return Ok(rule);
    }
    if let Some(inner) = call(input, "log", |input| number(input, depth + 1))? {
        return Ok(Expression::Log(Box::new(inner)));
    }
    for (function, summary) in [("sum", Expression::Sum as fn(_) -> _), ("mean", Expression::Mean)] {
        if let Some(reading) = call(input, function, |input| reading(input, depth))? {
            return Ok(summary(reading));
        }
    }
    // Only here does `^` end a name.
    let bare = preceded(multispace0, take_while(1.., |c| is_word(c) && c != '^'));
    match opt((bare, winnow::combinator::peek('^'))).parse_next(input)? {
        Some((column, _)) => Ok(Expression::Reading(Reading { column: column.to_owned(), lag: 0, measured: false })),
        None => reading(input, depth).map(Expression::Reading),
    }
}
