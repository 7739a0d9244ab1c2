//! From roles as the user wrote them to columns of the table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use itertools::Itertools;
use wildmatch::WildMatchPattern;

use super::{PanelMetadata, Roles};
use crate::error::{Error, Result};
use crate::io::{METADATA_KEY, Table, list_names, plain_name};
use crate::message::{Message, message, setting};

const MAX_TREATMENTS: usize = 32;
const MAX_OUTCOMES: usize = 100;
const MAX_INPUTS: usize = 1_000;

/// Whether a name fits a `*` pattern, whatever its letter case and spacing.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    // The letter at each end keeps a separator that stands next to a `*`, as in `lab_*`.
    let plain = |text: &str| plain_name(&format!("x{}x", text.trim()));
    WildMatchPattern::<'*', '\0'>::new(&plain(pattern)).matches(&plain(name))
}

/// The row numbers that R and pandas save along with a table, which no pattern is meant to take.
fn is_row_label(name: &str) -> bool {
    matches!(name, "column 1" | "Unnamed: 0" | "...1" | "__index_level_0__")
}

/// Gives each column at most one role. A column takes the spelling by which the roles name it, so that plans,
/// rules and a fitted model need not know how a particular file spelled it.
pub(super) struct Resolver<'a> {
    table: &'a Table,
    names: Vec<String>,
    /// The role that has claimed each column.
    claims: Vec<Option<&'static str>>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(table: &'a Table) -> Self {
        let names = table.names().map(str::to_owned).collect_vec();
        Self { table, claims: vec![None; names.len()], names }
    }

    /// Replaces the patterns in `metadata` by names, and checks that the roles make a question.
    pub(super) fn resolve(&mut self, metadata: &mut PanelMetadata) -> Result<()> {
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
            *name = name.take().filter(|name| !name.is_empty()).map(|name| self.claim(&name, role)).transpose()?;
        }
        if let Some(follow_up) = &mut metadata.follow_up {
            follow_up.event_step = self.claim(&follow_up.event_step, "follow_up")?;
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
                if !self.is_pattern(name) {
                    *name = self.claim(name, role)?;
                }
            }
        }
        for (role, list) in lists {
            let expanded: Vec<_> = list.iter().map(|name| self.expand(name, role)).flatten_ok().try_collect()?;
            *list = expanded.into_iter().unique().collect();
        }
        for name in roles.categorical.iter().filter(|name| !name.is_empty() && !self.is_pattern(name)) {
            self.table.position(name)?;
        }
        let inputs = roles.covariates.iter().chain(&roles.statics);
        let is_listed = |name: &&String| roles.categorical.iter().any(|pattern| matches(pattern, name));
        roles.categorical = inputs.filter(is_listed).cloned().collect();
        Ok(())
    }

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
                return Err(Error::usage(message!(
                    "`{name}` is in both ",
                    setting(earlier),
                    " and ",
                    setting(role),
                    "; give it one role{note}"
                )));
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
            let columns = list_names(self.table.names());
            return Err(self.table.error(message!(
                "`{pattern}` in ",
                setting(role),
                " matches no column that is free for that role; the columns are {columns}"
            )));
        }
        found.iter().map(|name| self.claim(name, role)).collect()
    }

    /// The table under the resolved names.
    pub(super) fn renamed(self) -> RecordBatch {
        let columns = self.table.batch.columns();
        let fields = self.names.into_iter().zip(columns);
        let fields = fields.map(|(name, column)| Field::new(name, column.data_type().clone(), true)).collect_vec();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.to_vec()).expect("only the names have changed")
    }
}

/// A table whose schema carries `metadata`.
pub(crate) fn with_metadata(batch: RecordBatch, metadata: &PanelMetadata) -> RecordBatch {
    let text = serde_json::to_string(metadata).expect("the metadata is plain data");
    let schema = Schema::new(batch.schema_ref().fields().clone()).with_metadata([(METADATA_KEY, text)]);
    RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec()).expect("only the metadata has changed")
}

/// Refuses roles that leave the question open or go past the limits.
pub(super) fn check_complete(roles: &Roles, table: &Table) -> Result<()> {
    let timing = "`before` if a row's outcome was measured before its treatment, `after` if after it";
    let needs = [
        (roles.id.is_none(), message!(setting("id"), " (the unit, such as a stay)")),
        (roles.treatments.is_empty(), setting("treatments").into()),
        (roles.outcomes.is_empty() && roles.event.is_none(), message!(setting("outcomes"), " or ", setting("event"))),
        (
            roles.competing.is_some() && roles.event.is_none(),
            message!(setting("event"), " to go with ", setting("competing"), " (or ", setting("competing").to(""), ")"),
        ),
        (
            !roles.outcomes.is_empty() && roles.outcome_timing.is_none(),
            message!(setting("outcome_timing"), " ({timing})"),
        ),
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
