//! Arguments that several commands share. Add them with `#[command(flatten)]`.

use std::path::PathBuf;

use deconf::{OutcomeTiming, Output, Result, Roles, read_config};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, clap::Args)]
pub struct OutputArgs {
    /// Where to write the result
    #[arg(short, long, value_name = "PATH")]
    pub output: PathBuf,
    /// Replace an earlier output
    #[arg(long)]
    pub force: bool,
}

impl OutputArgs {
    pub fn file(&self) -> Result<Output> {
        Output::file(&self.output, self.force)
    }

    pub fn folder(&self) -> Result<Output> {
        Output::folder(&self.output, self.force)
    }
}

#[derive(Debug, clap::Args)]
pub struct ConfigArgs {
    /// Read settings from a TOML file; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArgs {
    /// The file's settings laid over `base`.
    pub fn read<T: Serialize + DeserializeOwned>(&self, base: T) -> Result<T> {
        match &self.config {
            Some(path) => read_config(path, base),
            None => Ok(base),
        }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Column roles (lists are comma-separated and may have * patterns)")]
pub struct RoleArgs {
    /// The unit, such as an ICU stay
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// The patient, where one has several units [default: the id]
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// Step numbers, or evenly spaced numbers, durations, dates or timestamps; not needed if each unit has one row
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Binary treatments: 0/1, true/false or yes/no
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    treatments: Vec<String>,
    /// Continuous or binary outcomes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    outcomes: Vec<String>,
    /// When a row's outcomes were measured, relative to its treatment
    #[arg(long, value_name = "WHEN")]
    outcome_timing: Option<OutcomeTiming>,
    /// 1 on a unit's last row if it ended by the event of interest, such as death
    #[arg(long, value_name = "COLUMN")]
    event: Option<String>,
    /// 1 on a unit's last row if it ended by an event that rules that one out, such as discharge
    #[arg(long, value_name = "COLUMN")]
    competing: Option<String>,
    /// Inputs that change over time and are known before the row's treatment
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    covariates: Vec<String>,
    /// Inputs that are fixed within a unit
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    statics: Vec<String>,
    /// Covariates and statics whose numbers stand for categories
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Keep past outcomes out of the inputs
    #[arg(long)]
    no_outcome_history: bool,
}

impl RoleArgs {
    /// The roles of a settings file, with these flags over them. An empty name is kept, to clear a stored role.
    pub fn over(self, configured: &Roles) -> Roles {
        let flags = Roles {
            id: self.id,
            group: self.group,
            time: self.time,
            treatments: self.treatments,
            outcomes: self.outcomes,
            event: self.event,
            competing: self.competing,
            covariates: self.covariates,
            statics: self.statics,
            categorical: self.categorical,
            outcome_timing: self.outcome_timing,
            no_outcome_history: self.no_outcome_history,
        };
        configured.overridden_by(&flags)
    }
}
