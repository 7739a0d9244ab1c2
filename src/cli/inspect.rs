//! `deconf inspect`

use std::path::PathBuf;

use deconf::Roles;
use serde::{Deserialize, Serialize};

use super::Terminal;
use super::args::{ConfigArgs, RoleArgs};

/// Validate a panel and summarise its cohort, treatments and missing values
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  deconf inspect icu.csv --id stay_id --time time --treatments antibiotic,vasopressor \\
      --outcomes mbp --outcome-timing before --covariates 'heart_rate,lab_*' --statics age,sex")]
pub struct InspectArgs {
    /// A Parquet, CSV or TSV file, or a folder of parts
    panel: PathBuf,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    roles: RoleArgs,
}

/// The part of any command's settings file that says how to read the panel.
#[derive(Debug, Default, Serialize, Deserialize)]
struct RolesConfig {
    roles: Roles,
}

pub fn run(args: InspectArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let roles = args.roles.over(&args.config.read(RolesConfig::default())?.roles);
    let summary = deconf::inspect_file(&args.panel, &roles, terminal)?;
    terminal.print(&summary, || summary.to_string())
}
