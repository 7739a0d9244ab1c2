//! The flags of `deconf effect` on hidden confounding.

use deconf::SensitivitySettings;
use itertools::Itertools;

use super::args::overlay;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Hidden confounding")]
pub struct SensitivityArgs {
    /// A treatment known to have no effect on the next outcomes; corrects the others' next-step effects. May be repeated
    #[arg(long = "negative-control", value_name = "TREATMENT", value_delimiter = ',')]
    negative_controls: Option<Vec<String>>,
    /// An outcome or covariate whose next value no treatment can affect; tests for bias. May be repeated
    #[arg(long = "negative-outcome", value_name = "COLUMN", value_delimiter = ',')]
    negative_outcomes: Option<Vec<String>>,
    /// Two treatments of which one prompts the other within a step, as ventilation:vasopressor. May be repeated
    #[arg(long, value_name = "TREATMENT:TREATMENT", value_parser = pair)]
    prompts: Option<Vec<[String; 2]>>,
    /// Bound next-step effects for a leftover factor that explains this share of the outcome's remaining variance
    #[arg(long = "hidden-share", value_name = "SHARE", value_delimiter = ',')]
    hidden_shares: Option<Vec<f64>>,
    /// Also bound the effects of plans for odds of treatment that are off by this factor
    #[arg(long = "gamma", value_name = "FACTOR", value_delimiter = ',')]
    gammas: Option<Vec<f64>>,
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
    pub fn over(self, mut file: SensitivitySettings) -> SensitivitySettings {
        overlay!(file, self; negative_controls, negative_outcomes, prompts, hidden_shares, gammas);
        SensitivitySettings { skip: self.no_sensitivity || file.skip, ..file }
    }
}
