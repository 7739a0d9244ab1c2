//! The dictionary after the settings have chosen from it, checked and with its patterns compiled.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::ConvertSettings;
use super::dictionary::{
    Aggregate, Concept, ConceptKind, ConceptSource, Dictionary, EventTable, ListedCode, MedsCodes, Role,
};
use crate::error::{Error, Result};
use crate::io::{hint, list_names};

/// The concepts to convert, and the rules that find them.
pub(super) struct Recipe {
    pub concepts: Vec<Chosen>,
    pub rules: Vec<SourceRule>,
    pub tables: BTreeMap<String, EventTable>,
    pub meds: MedsCodes,
}

pub(super) struct Chosen {
    pub name: String,
    pub kind: ConceptKind,
    pub role: Role,
    pub summaries: Vec<Aggregate>,
    pub range: [f64; 2],
    pub entry: Concept,
}

/// One source of one concept.
pub(super) struct SourceRule {
    pub concept: usize,
    pub source: ConceptSource,
    codes: Vec<String>,
    pattern: Option<Regex>,
    except: Option<Regex>,
    pub on: Option<Regex>,
    pub off: Option<Regex>,
    pub unless: Option<Regex>,
}

impl Recipe {
    pub fn new(dictionary: Dictionary, settings: &ConvertSettings) -> Result<Self> {
        let Dictionary { tables, meds, concepts: entries, .. } = dictionary;
        let filtering = settings.cohort.ever.iter().chain(&settings.cohort.before_zero);
        let named = settings.treatments.iter().chain(&settings.outcomes).chain(filtering.clone()).collect_vec();
        if let Some(name) = named.iter().copied().chain(&settings.exclude).find(|name| !entries.contains_key(*name)) {
            let hint = hint(name, "concepts", entries.keys());
            return Err(Error::usage(format!("there is no concept `{name}`{hint}")));
        }
        if let Some(name) = named.iter().find(|name| settings.exclude.contains(name)) {
            return Err(Error::usage(format!("the concept `{name}` is both asked for and excluded")));
        }
        let is_wanted = |(name, entry): &(String, Concept)| {
            named.contains(&name) || !(entry.optional || settings.exclude.contains(name))
        };
        let chosen = entries.into_iter().filter(is_wanted).map(|(name, entry)| Chosen::new(name, entry, settings));
        let mut concepts: Vec<Chosen> = chosen.try_collect()?;
        concepts.sort_by_key(|concept| concept.role);
        if concepts.iter().all(|concept| concept.role != Role::Treatment) {
            return Err(Error::usage("no concept is a treatment; give one the role `treatment`"));
        }
        let is_filter = |concept: &&Chosen| filtering.clone().contains(&concept.name);
        if let Some(concept) = concepts.iter().filter(is_filter).find(|concept| concept.kind != ConceptKind::State) {
            return Err(concept.error("only what is on or off can choose the cohort"));
        }
        let mut rules = Vec::new();
        for (index, concept) in concepts.iter().enumerate() {
            let only_ends = |from: &&ConceptSource| from.off.is_some() && from.on.is_none() && from.hold.is_none();
            let is_interval =
                |from: &&ConceptSource| tables.get(&from.table).is_some_and(|table| !table.end.is_empty());
            let (ending, beginning): (Vec<_>, Vec<_>) = concept.entry.from.iter().partition(only_ends);
            if !ending.iter().all(is_interval) && beginning.iter().all(is_interval) {
                let problem = "`off` cannot end an interval; write the time into the interval's `end` column";
                return Err(concept.error(problem));
            }
            for source in &concept.entry.from {
                let table = tables.get(&source.table).ok_or_else(|| {
                    concept.error(format!("there is no table `{}`, only {}", source.table, list_names(tables.keys())))
                })?;
                check_source(concept, source, table).map_err(|problem| concept.error(problem))?;
                rules.push(SourceRule::new(index, source).map_err(|problem| concept.error(problem))?);
            }
        }
        Ok(Self { concepts, rules, tables, meds })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.concepts.iter().position(|concept| concept.name == name)
    }

    /// The only record system for which a rule holds.
    pub fn system<'a>(&'a self, rule: &'a SourceRule) -> Option<&'a str> {
        rule.source.system.as_deref().or(self.tables[&rule.source.table].system.as_deref())
    }

    /// Forgets the rules whose table and record system do not pass, so that their tables are not needed.
    pub fn keep_rules(&mut self, passes: &dyn Fn(&EventTable, Option<&str>) -> bool) {
        let rules = std::mem::take(&mut self.rules).into_iter();
        self.rules = rules.filter(|rule| passes(&self.tables[&rule.source.table], self.system(rule))).collect();
    }

    /// The tables that some rule reads.
    pub fn used_tables(&self) -> impl Iterator<Item = (&str, &EventTable)> {
        let is_used = |name: &str| self.rules.iter().any(|rule| rule.source.table == name);
        self.tables.iter().map(|(name, table)| (name.as_str(), table)).filter(move |(name, _)| is_used(name))
    }

    /// The names of the concepts that read a table.
    pub fn users(&self, table: &str) -> Vec<String> {
        let rules = self.rules.iter().filter(|rule| rule.source.table == table);
        rules.map(|rule| self.concepts[rule.concept].name.clone()).unique().collect()
    }
}

impl Chosen {
    fn new(name: String, entry: Concept, settings: &ConvertSettings) -> Result<Self> {
        let kind =
            entry.kind.unwrap_or(if entry.role == Role::Treatment { ConceptKind::State } else { ConceptKind::Value });
        let role = match entry.role {
            _ if settings.treatments.contains(&name) => Role::Treatment,
            _ if settings.outcomes.contains(&name) => Role::Outcome,
            Role::Treatment if entry.optional || !settings.treatments.is_empty() => Role::Covariate,
            Role::Outcome if !settings.outcomes.is_empty() => Role::Covariate,
            role => role,
        };
        let (allowed, usual): (&[Aggregate], _) = match kind {
            ConceptKind::State => (&[], None),
            ConceptKind::Amount => (&[Aggregate::Sum, Aggregate::Total], Some(Aggregate::Sum)),
            ConceptKind::Value if role == Role::Static => (&[Aggregate::First], Some(Aggregate::First)),
            ConceptKind::Value => {
                use Aggregate::{Count, First, Last, Max, Mean, Min};
                (&[Mean, First, Last, Min, Max, Count], Some(Mean))
            }
        };
        let summaries = if entry.summaries.is_empty() { Vec::from_iter(usual) } else { entry.summaries.clone() };
        let range = entry.tight_range.filter(|_| settings.tight_ranges).or(entry.range);
        let range = range.unwrap_or([f64::MIN, f64::MAX]);
        let concept = Self { name, kind, role, summaries, range, entry };
        let problem: String = if role == Role::Treatment && kind != ConceptKind::State {
            "a treatment must be on or off (`kind = \"state\"`)".into()
        } else if role == Role::Treatment && settings.outcomes.contains(&concept.name) {
            "it cannot be both a treatment and an outcome".into()
        } else if role == Role::Static && kind != ConceptKind::Value {
            "a static must be a measurement (`kind = \"value\"`)".into()
        } else if concept.summaries.iter().any(|summary| !allowed.contains(summary)) {
            format!("its summaries must be among [{}]", allowed.iter().map(|summary| summary.name()).join(", "))
        } else if range[0] > range[1] {
            "its range must begin with the lower end".into()
        } else if concept.entry.from.is_empty() {
            "it needs `from`, a list of the tables and codes that it comes from".into()
        } else {
            return Ok(concept);
        };
        Err(concept.error(problem))
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::usage(format!("concept `{}`: {problem}", self.name))
    }

    /// Whether it is a treatment in the dictionary but not in this panel.
    pub fn is_other_treatment(&self) -> bool {
        self.entry.role == Role::Treatment && self.role != Role::Treatment
    }
}

fn check_source(concept: &Chosen, source: &ConceptSource, table: &EventTable) -> std::result::Result<(), String> {
    // A table that is only in MEDS has the standard's columns.
    let is_meds = table.time.is_empty() && table.meds.is_some();
    let has_end = !table.end.is_empty() || table.meds.as_ref().is_some_and(|meds| meds.end.is_some());
    let has_rate = !table.rate.is_empty() || !source.rate.is_empty() || (is_meds && has_end);
    let has_value = is_meds || !table.value.is_empty() || !source.value.is_empty();
    let has_text = is_meds || !table.text.is_empty() || !source.text.is_empty();
    let has_several_codes = source.codes.len() != 1 && !table.code.is_empty();
    let only_ends = source.off.is_some() && source.on.is_none() && !has_rate;
    let has_keys = [&table.stay, &table.admission, &table.patient].iter().any(|names| !names.is_empty());
    let reads_text = [&source.on, &source.unless].iter().any(|pattern| pattern.is_some())
        || source.off.as_ref().is_some_and(|off| !off.is_empty());
    let uses_rate = concept.kind == ConceptKind::Amount && has_rate && (has_end || source.hold.is_some());
    let entry = &concept.entry;
    let factors = [source.subtract, source.multiply, source.divide].into_iter().flatten();
    let needs = if !is_meds && table.time.is_empty() {
        "a `time` column"
    } else if !is_meds && !has_keys {
        "a `stay`, `admission` or `patient` column"
    } else if !is_meds && table.code.is_empty() && (!source.codes.is_empty() || source.pattern.is_some()) {
        "a `code` column, for `codes` and `pattern`"
    } else if reads_text && !has_text {
        "a `text` column, for `on`, `off` and `unless`"
    } else if concept.kind != ConceptKind::State && !has_value && !uses_rate {
        "a `value` column"
    } else if !entry.units.is_empty() && has_value && table.unit.is_empty() && !is_meds {
        "a `unit` column, for `units`"
    } else if concept.kind == ConceptKind::State && !has_end && source.hold.is_none() && !only_ends {
        "an `end` column, or else `hold` must say how long one row keeps the concept on"
    } else if uses_rate && entry.rate_units.is_empty() && entry.rate_units_by_weight.is_empty() {
        "`rate_units` in the concept, to turn its rates into amounts per minute"
    } else if source.on.is_some() && source.off.is_some() && has_several_codes && !has_rate && source.per_code.is_none()
    {
        "`per_code = true` if `off` ends only its own code, as for separate drugs, or `false` if it ends the concept"
    } else if source.divide == Some(0.0) || factors.clone().any(|factor| !factor.is_finite()) {
        "finite factors, and a `divide` that is not 0"
    } else {
        return Ok(());
    };
    Err(format!("the table `{}` needs {needs}", source.table))
}

impl SourceRule {
    fn new(concept: usize, source: &ConceptSource) -> std::result::Result<Self, String> {
        let compile = |pattern: &Option<String>| pattern.as_deref().map(compile).transpose();
        let plain = |code: &ListedCode| match code {
            ListedCode::Number(number) => number.to_string(),
            ListedCode::Text(text) => text.trim().to_lowercase(),
        };
        Ok(Self {
            concept,
            codes: source.codes.iter().map(plain).collect(),
            pattern: compile(&source.pattern)?,
            except: compile(&source.except)?,
            on: compile(&source.on)?,
            off: compile(&source.off)?,
            unless: compile(&source.unless)?,
            source: source.clone(),
        })
    }

    /// Whether rows with this trimmed code are the rule's. pandas may have written 211 as `211.0`.
    pub fn takes(&self, code: &str) -> bool {
        let (code, takes_all) = (code.to_lowercase(), self.codes.is_empty() && self.pattern.is_none());
        [&code, code.strip_suffix(".0").unwrap_or(&code)].into_iter().any(|code| {
            let matches = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|regex| regex.is_match(code));
            (takes_all || self.codes.iter().any(|listed| listed == code) || matches(&self.pattern))
                && !matches(&self.except)
        })
    }
}

pub(super) fn compile(pattern: &str) -> std::result::Result<Regex, String> {
    RegexBuilder::new(pattern).case_insensitive(true).build().map_err(|cause| cause.to_string())
}
