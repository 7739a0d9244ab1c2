//! Arguments that several commands share. Add them with `#[command(flatten)]`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use deconf::{Adjustment, FitSettings, OutcomeTiming, Output, Preset, Result, Roles, read_config};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each of these flags that was given replaces the setting of the same name.
macro_rules! overlay {
    ($settings:expr, $flags:expr; $($key:ident),+) => {
        $(if let Some(value) = $flags.$key {
            $settings.$key = value.into();
        })+
    };
}
pub(super) use overlay;

/// Reads one of these adjustments, spelled as flags are or as files are.
pub fn adjustment(allowed: &'static [Adjustment]) -> impl TypedValueParser<Value = Adjustment> {
    let value = |adjustment: &Adjustment| match adjustment {
        Adjustment::NegativeControl => PossibleValue::new("negative-control").alias(adjustment.name()),
        _ => PossibleValue::new(adjustment.name()),
    };
    PossibleValuesParser::new(allowed.iter().map(value)).map(move |name| {
        *allowed.iter().find(|adjustment| value(adjustment).matches(&name, false)).expect("clap has checked it")
    })
}

#[derive(Debug, clap::Args)]
pub struct ModelArgs {
    /// The folder that `fit` wrote
    pub model: PathBuf,
    /// A panel with the columns that the model was fitted on: the same patients, or others
    pub panel: PathBuf,
}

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
    /// Tells where a folder's page is.
    pub fn report(&self) -> String {
        format!("Report: {}", self.output.join("report.html").display())
    }

    pub fn file(&self) -> Result<Output> {
        Output::file(&self.output, self.force)
    }

    pub fn folder(&self, command: &str) -> Result<Output> {
        Output::folder(&self.output, command, self.force)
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
        if let Some(path) = &self.config { read_config(path, base) } else { Ok(base) }
    }
}

// Its roles have a heading of their own, so flatten it last.
#[derive(Debug, clap::Args)]
pub struct FitSettingsArgs {
    #[command(flatten)]
    config: ConfigArgs,
    /// The settings to start from
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// Decides the split of the patients and every random number [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    roles: RoleArgs,
}

impl FitSettingsArgs {
    /// The flags over the config file, over the preset.
    pub fn settings(self) -> Result<FitSettings> {
        let configured = self.config.read(FitSettings::preset(self.preset))?;
        let (roles, seed) = (self.roles.over(&configured.roles), self.seed.unwrap_or(configured.seed));
        Ok(FitSettings { roles, seed, ..configured })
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
    treatments: Option<Vec<String>>,
    /// Continuous or binary outcomes
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    outcomes: Option<Vec<String>>,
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
    covariates: Option<Vec<String>>,
    /// Inputs that are fixed within a unit
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    statics: Option<Vec<String>>,
    /// Covariates and statics whose numbers stand for categories
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Option<Vec<String>>,
    /// Keep past outcomes out of the inputs
    #[arg(long)]
    no_outcome_history: bool,
}

impl RoleArgs {
    /// The roles of a settings file, with these flags over them. An empty name is kept, to clear a stored role.
    pub fn over(self, configured: &Roles) -> Roles {
        let mut flags = Roles { no_outcome_history: self.no_outcome_history, ..Roles::default() };
        overlay!(flags, self; id, group, time, treatments, outcomes, outcome_timing, event, competing);
        overlay!(flags, self; covariates, statics, categorical);
        configured.overridden_by(&flags)
    }
}
