//! The flags and the output of `deconf effect` on hidden confounding.

use deconf::{Effects, SensitivitySettings};
use itertools::Itertools;

use super::args::either;
use super::effect::show;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Hidden confounding")]
pub struct SensitivityArgs {
    /// A treatment known to have no effect on the next outcomes; corrects the others' next-step effects. May be repeated
    #[arg(long = "negative-control", value_name = "TREATMENT", value_delimiter = ',')]
    negative_controls: Vec<String>,
    /// An outcome or covariate whose next value no treatment can affect; tests for bias. May be repeated
    #[arg(long = "negative-outcome", value_name = "COLUMN", value_delimiter = ',')]
    negative_outcomes: Vec<String>,
    /// Two treatments of which one prompts the other within a step, as ventilation:vasopressor. May be repeated
    #[arg(long, value_name = "TREATMENT:TREATMENT", value_parser = pair)]
    prompts: Vec<[String; 2]>,
    /// Bound next-step effects for a leftover factor that explains this share of the outcome's remaining variance
    #[arg(long = "hidden-share", value_name = "SHARE", value_delimiter = ',')]
    hidden_shares: Vec<f64>,
    /// Also bound the effects of plans for odds of treatment that are off by this factor
    #[arg(long = "gamma", value_name = "FACTOR", value_delimiter = ',')]
    gammas: Vec<f64>,
    /// Leave out the analysis of hidden confounding
    #[arg(long)]
    no_sensitivity: bool,
}

fn pair(text: &str) -> Result<[String; 2], &'static str> {
    let names = text.split([':', ',']).map(String::from).collect_array();
    names.ok_or("expected two treatments, as in ventilation:vasopressor")
}

impl SensitivityArgs {
    /// The settings of a file, with these flags over them.
    pub fn over(self, file: SensitivitySettings) -> SensitivitySettings {
        SensitivitySettings {
            skip: self.no_sensitivity || file.skip,
            negative_controls: either(self.negative_controls, file.negative_controls),
            negative_outcomes: either(self.negative_outcomes, file.negative_outcomes),
            prompts: either(self.prompts, file.prompts),
            hidden_shares: either(self.hidden_shares, file.hidden_shares),
            gammas: either(self.gammas, file.gammas),
        }
    }
}

/// Paragraphs and tables, some of them empty.
pub fn describe(effects: &Effects) -> Vec<String> {
    let Some(sensitivity) = effects.sensitivity.as_ref().filter(|own| **own != Default::default()) else {
        return vec![];
    };
    let mut parts = vec!["== Hidden confounding".into()];
    let contrasts = effects.last_robustness(false);
    if !contrasts.is_empty() {
        let table = show(effects.robustness_table(&contrasts));
        parts.push(format!("The strength that cancels each effect [that takes its interval to no effect]:\n{table}"));
        parts.push(effects.robustness_sentences().join("\n"));
        parts.push(show(effects.gamma_table(&contrasts)));
    }
    if let Some(leftover) = &sensitivity.leftover {
        parts.push(leftover.summary.clone());
        // Beside plans, next-step effects are a side matter: the report has them.
        let settings = &effects.settings.sensitivity;
        let is_asked = effects.settings.plans.is_empty()
            || !settings.negative_controls.is_empty()
            || !settings.hidden_shares.is_empty();
        let outcomes = leftover.informative_outcomes().filter(|_| is_asked).collect_vec();
        parts.extend(outcomes.first().map(|_| effects.leftover_legend().into()));
        for outcome in &outcomes {
            parts.push(
                format!("{}\n{}", show(effects.leftover_table(outcome)), effects.controls_in_words(outcome))
                    .trim_end()
                    .into(),
            );
        }
        let statuses = outcomes.iter().filter_map(|own| Some(own.correction.as_ref()?.status));
        parts.extend(statuses.map(|status| status.explanation().into()).unique());
    }
    for test in &sensitivity.negative_outcomes {
        parts.push(format!("{}\n{}", test.in_words(), show(effects.negative_outcome_table(test))));
    }
    parts
}
