//! Subgroups of the origins, by what is known there.

use itertools::Itertools;

use super::EffectSettings;
use super::history::History;
use super::population::Population;
use super::window::{Slot, Window};
use crate::error::{Error, Result};
use crate::plan::{Reading, Rule};

const MOST_GROUPS: usize = 20;

/// The groups of each `by`, with the `asked` plans. With no plans given, also those who would start each treatment
/// and those who would continue it.
pub fn subgroups(
    window: &Window,
    history: &mut History,
    settings: &EffectSettings,
    treatments: &[String],
    asked: usize,
) -> Result<Vec<Population>> {
    // Origins with one key form a group.
    let split = |key: &dyn Fn(&Slot) -> f64| {
        let key = |origin: &u32| key(&window.slots[*origin as usize]) + 0.0;
        let groups = window.origins.iter().copied().into_group_map_by(|origin| key(origin).to_bits()).into_values();
        groups.map(|origins| (key(&origins[0]), origins)).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec()
    };
    let mut populations = vec![];
    for (treatment, name) in treatments.iter().enumerate().filter(|_| settings.plans.is_empty()) {
        let groups = split(&|slot| f64::from(slot.was_given(treatment)));
        if groups.len() == 2 {
            populations.extend(groups.into_iter().zip(["starting", "continuing"]).map(|((_, origins), verb)| {
                Population { name: format!("{verb} {name}"), origins, plans: vec![2 * treatment, 2 * treatment + 1] }
            }));
        }
    }
    for by in &settings.by {
        let named: Vec<(String, Vec<u32>)> = if let Ok(reading) = Reading::parse(by) {
            history.admit(&reading)?;
            let groups = split(&|slot| {
                Some(history.number(&reading, slot.place())).filter(|key| !key.is_nan()).unwrap_or(f64::NAN)
            });
            if groups.len() > MOST_GROUPS {
                return Err(Error::usage(format!(
                    "`--by {by}` would make {} subgroups, and the most is {MOST_GROUPS}; split it with a rule, as in --by '{by}>{}'",
                    groups.len(),
                    groups[groups.len() / 2].0
                )));
            }
            let name = |key: f64| match history.levels(&reading).get(key as usize) {
                _ if key.is_nan() => format!("{reading} unknown"),
                Some(level) => format!("{reading}={level}"),
                None => format!("{reading}={key}"),
            };
            groups.into_iter().map(|(key, origins)| (name(key), origins)).collect()
        } else {
            let rule = Rule::parse(by)?;
            history.admit_rule(&rule)?;
            let names =
                [rule.to_string(), Rule::Not(Box::new(rule.clone())).to_string(), format!("unknown whether {rule}")];
            let groups = split(&|slot| history.truth(&rule, slot.place()).map_or(2.0, |holds| f64::from(!holds)));
            groups.into_iter().map(|(key, origins)| (names[key as usize].clone(), origins)).collect()
        };
        populations.extend(named.into_iter().map(|(name, origins)| Population {
            name,
            origins,
            plans: (0..asked).collect(),
        }));
    }
    Ok(populations)
}
