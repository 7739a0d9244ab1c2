//! From roles as the user wrote them to columns of the table.

use itertools::Itertools;

use super::roles::matches;
use super::{PanelMetadata, Roles};
use crate::error::{Error, Result};
use crate::io::{Table, list_names, plain_name};
use crate::message::{Message, message, setting};

const MAX_TREATMENTS: usize = 32;
const MAX_OUTCOMES: usize = 100;
const MAX_INPUTS: usize = 1_000;

/// The row numbers that R and pandas save along with a table, which no pattern is meant to take.
fn is_row_label(name: &str) -> bool {
    matches!(name, "column 1" | "Unnamed: 0" | "...1" | "__index_level_0__")
}

/// Replaces the patterns in `metadata` by names, gives each column at most one role, and returns the columns' names.
///
/// A column takes the spelling by which the roles name it, so that plans, rules and a fitted model need not know how a
/// particular file spelled it.
pub(super) fn resolve(table: &Table, metadata: &mut PanelMetadata) -> Result<Vec<String>> {
    let names = table.names().map(str::to_owned).collect_vec();
    let mut resolver = Resolver { table, claims: vec![None; names.len()], names };
    let roles = &mut metadata.roles;
    let id = roles.id.as_deref().map(plain_name);
    roles.group.take_if(|group| Some(plain_name(group)) == id);
    let single = [
        ("id", &mut roles.id),
        ("group", &mut roles.group),
        ("time", &mut roles.time),
        ("event", &mut roles.event),
        ("competing", &mut roles.competing),
    ];
    for (role, name) in single {
        *name = name.take().filter(|name| !name.is_empty()).map(|name| resolver.claim(&name, role)).transpose()?;
    }
    if let Some(follow_up) = &mut metadata.follow_up {
        follow_up.event_step = resolver.claim(&follow_up.event_step, "follow_up")?;
    }
    let mut lists = [
        ("treatments", &mut roles.treatments),
        ("outcomes", &mut roles.outcomes),
        ("statics", &mut roles.statics),
        ("covariates", &mut roles.covariates),
    ];
    // Names go first, so that a pattern takes only the columns that have no role yet.
    for (role, list) in &mut lists {
        list.retain(|name| !name.trim().is_empty());
        for name in list.iter_mut() {
            if !resolver.is_pattern(name) {
                *name = resolver.claim(name, role)?;
            }
        }
    }
    for (role, list) in lists {
        let expanded: Vec<_> = list.iter().map(|name| resolver.expand(name, role)).flatten_ok().try_collect()?;
        *list = expanded.into_iter().unique().collect();
    }
    for name in roles.categorical.iter().filter(|name| !name.is_empty() && !resolver.is_pattern(name)) {
        table.position(name)?;
    }
    let inputs = roles.covariates.iter().chain(&roles.statics);
    let is_listed = |name: &&String| roles.categorical.iter().any(|pattern| matches(pattern, name));
    roles.categorical = inputs.filter(is_listed).cloned().collect();
    Ok(resolver.names)
}

struct Resolver<'a> {
    table: &'a Table,
    names: Vec<String>,
    /// The role that has claimed each column.
    claims: Vec<Option<&'static str>>,
}

impl Resolver<'_> {
    fn is_pattern(&self, name: &str) -> bool {
        name.contains('*') && self.table.names().all(|column| column != name)
    }

    fn claim(&mut self, name: &str, role: &'static str) -> Result<String> {
        let index = self.table.position(name.trim())?;
        match (self.claims[index], role) {
            (None, _) => {
                self.claims[index] = Some(role);
                self.names[index] = name.trim().to_owned();
            }
            (Some("time"), "covariates") => {}
            (Some(earlier), _) if earlier == role => {}
            (Some(earlier), _) => {
                let note = if earlier == "outcomes" { " (past outcomes are inputs already)" } else { "" };
                let both = message!("`{name}` is in both ", setting(earlier), " and ", setting(role));
                return Err(Error::usage(message!(both, "; give it one role{note}")));
            }
        }
        Ok(self.names[index].clone())
    }

    fn expand(&mut self, pattern: &str, role: &'static str) -> Result<Vec<String>> {
        if !self.is_pattern(pattern) {
            return Ok(vec![pattern.to_owned()]);
        }
        let is_open = |&index: &usize| self.claims[index].is_none_or(|claim| claim == role);
        let open = (0..self.names.len()).filter(is_open).map(|index| &self.names[index]);
        let found = open.filter(|name| matches(pattern, name) && !is_row_label(name)).cloned().collect_vec();
        if found.is_empty() {
            let problem = message!("`{pattern}` in ", setting(role), " matches no column that is free for that role");
            return Err(self.table.error(message!(problem, "; the columns are ", list_names(self.table.names()))));
        }
        found.iter().map(|name| self.claim(name, role)).collect()
    }
}

/// Refuses roles that leave the question open or go past the limits.
pub(super) fn check_complete(roles: &Roles, table: &Table) -> Result<()> {
    let timing = "`before` if a row's outcome was measured before its treatment, `after` if after it";
    let competing = message!(setting("competing"), " (or ", setting("competing").to(""), ")");
    let (has_outcomes, has_event) = (!roles.outcomes.is_empty(), roles.event.is_some());
    let needs = [
        (roles.id.is_none(), message!(setting("id"), " (the unit, such as a stay)")),
        (roles.treatments.is_empty(), setting("treatments").into()),
        (!has_outcomes && !has_event, message!(setting("outcomes"), " or ", setting("event"))),
        (roles.competing.is_some() && !has_event, message!(setting("event"), " to go with ", competing)),
        (has_outcomes && roles.outcome_timing.is_none(), message!(setting("outcome_timing"), " ({timing})")),
    ];
    let missing = needs.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, need)| need).collect_vec();
    if !missing.is_empty() {
        let columns = list_names(table.names());
        let problem = message!("give ", Message::join(missing, ", "), "; the columns are {columns}");
        return Err(Error::Usage(problem.in_source(&table.source)));
    }
    let counts = [
        ("treatments", roles.treatments.len(), MAX_TREATMENTS),
        ("outcomes", roles.outcomes.len(), MAX_OUTCOMES),
        ("covariates and statics", roles.covariates.len() + roles.statics.len(), MAX_INPUTS),
    ];
    match counts.into_iter().find(|(_, count, limit)| count > limit) {
        Some((what, count, limit)) => Err(table.error(format!("{count} {what} is past the limit of {limit}"))),
        None => Ok(()),
    }
}
