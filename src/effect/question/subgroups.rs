//! Subgroups of the origins, by what is known there.

use itertools::Itertools;

use super::settings::EffectSettings;
use super::window::Window;
use crate::error::{Error, Result};
use crate::expression::parse::{whole_reading, whole_rule};
use crate::expression::{Expression, PanelChart};
use crate::message::{message, setting};

const MOST_GROUPS: usize = 20;

/// Some origins, and the arms that are compared on them.
pub struct Population {
    /// Empty for all origins.
    pub name: String,
    /// Slots, ascending.
    pub origins: Vec<u32>,
    pub arms: Vec<usize>,
}

/// All origins, with the `asked` arms. With no plans given, those who would start each treatment and those who would
/// continue it. Then the groups of each `by`.
pub fn populations(
    window: &Window,
    chart: &mut PanelChart,
    settings: &EffectSettings,
    asked: usize,
) -> Result<Vec<Population>> {
    let with_all_arms = |name, origins| Population { name, origins, arms: (0..asked).collect() };
    let mut populations = vec![with_all_arms(String::new(), window.origins.clone())];
    for (treatment, name) in window.data.treatment_names.iter().enumerate().filter(|_| settings.plans.is_empty()) {
        if let Ok(groups) = <[_; 2]>::try_from(split(window, &|slot| window.last_treatments(slot)[treatment].into())) {
            populations.extend(groups.into_iter().zip(["starting", "continuing"]).map(|((_, origins), verb)| {
                Population { name: format!("{verb} {name}"), origins, arms: vec![2 * treatment, 2 * treatment + 1] }
            }));
        }
    }
    for by in &settings.by {
        let expression = whole_reading(by).map(Expression::Reading).or_else(|_| whole_rule(by))?;
        let ((bound, levels), is_column) = (chart.bind(&expression)?, matches!(expression, Expression::Reading(_)));
        // Those for whom a rule holds come first.
        let sign = if is_column { 1.0 } else { -1.0 };
        let groups = split(window, &|slot| sign * chart.value(&bound, window.row(slot)));
        if groups.len() > MOST_GROUPS {
            let (count, rule) = (groups.len(), format!("{by}>{}", groups[groups.len() / 2].0));
            return Err(Error::Usage(message!(
                "`",
                setting("by").to(by),
                "` would make {count} subgroups, and the most is {MOST_GROUPS}; split it with a rule, as in ",
                setting("by").to(rule)
            )));
        }
        let name = |key: f64| match (is_column, levels.get(key as usize)) {
            (true, _) if key.is_nan() => format!("{expression} unknown"),
            (true, Some(level)) => format!("{expression}={level}"),
            (true, None) => format!("{expression}={key}"),
            (false, _) if key.is_nan() => format!("unknown whether {expression}"),
            (false, _) if key == 0.0 => Expression::Not(Box::new(expression.clone())).to_string(),
            (false, _) => expression.to_string(),
        };
        populations.extend(groups.into_iter().map(|(key, origins)| with_all_arms(name(key), origins)));
    }
    Ok(populations)
}

/// The origins with each key, in the keys' order; NaN last.
fn split(window: &Window, key: &dyn Fn(usize) -> f64) -> Vec<(f64, Vec<u32>)> {
    let key = |origin: &u32| Some(key(*origin as usize) + 0.0).filter(|key| !key.is_nan()).unwrap_or(f64::NAN);
    let groups = window.origins.iter().copied().into_group_map_by(|origin| key(origin).to_bits());
    let groups = groups.into_iter().map(|(bits, origins)| (f64::from_bits(bits), origins));
    groups.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect()
}
