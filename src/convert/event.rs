//! What a wanted row says, with its source's spelling gone.

/// Whose row it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RowKey {
    Stay(i64),
    Admission(i64),
    Patient(i64),
}

/// Times are in seconds. An event with `end == time` is an instant.
#[derive(Debug, Clone, Copy)]
pub(super) struct Event {
    pub time: i64,
    pub end: i64,
    pub value: f64,
    /// Switches of one concept and one channel end each other: each drug of an infusion chart has its own.
    pub channel: u32,
    /// An index into the recipe's rules.
    pub rule: u16,
    pub kind: EventKind,
    /// Whether the value, a rate, is still to be divided by the patient's weight.
    pub by_weight: bool,
}

/// Switches at one time apply in this order, so that a stop wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EventKind {
    /// A measurement or an amount.
    Point,
    /// On, at the rate `value`, from `time` to `end`.
    Span,
    /// A switch: like a span, but the next switch cuts it short.
    Start,
    /// A switch: what was started and not stopped goes on at its rate until `end`.
    Renew,
    /// A switch: off.
    Stop,
}
