//! `deconf convert`

use std::path::PathBuf;

use deconf::{BUILT_IN_CONCEPTS, CohortPreset, Conversion, ConvertSettings, Format, Length};

use super::args::{ConfigArgs, OutputArgs, overlay};
use super::terminal::{Terminal, print_out};

/// Turn raw MIMIC, MEDS or event tables into a panel
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  deconf convert mimic mimiciv/3.1 --step 6h -o panel.parquet")]
pub enum ConvertArgs {
    /// Convert a folder of MIMIC-III or MIMIC-IV tables (csv, csv.gz or Parquet)
    #[command(after_help = "Example:\n  deconf convert mimic mimiciv/3.1 --step 6h --first-stay -o panel.parquet")]
    Mimic(Options),
    /// Convert a MEDS folder
    #[command(after_help = "Example:\n  deconf convert meds mimic-iv-meds --step 6h -o panel.parquet")]
    Meds(Options),
    /// Convert your own tables of stays, measurements and treatments, as a mapping file describes them
    #[command(after_help = "Example:\n  deconf convert events examples/events/mapping.toml -o panel.parquet")]
    Events(Options),
    /// Print the built-in dictionary of concepts, as TOML
    #[command(after_help = "Example:\n  deconf convert concepts > mine.toml")]
    Concepts,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder of the data; for `events`, the mapping file
    source: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,

    /// The length of a step [default: 6h]
    #[arg(long, value_name = "LENGTH", help_heading = "Time")]
    step: Option<Length>,
    /// From admission to time zero, where the first treatment window begins [default: one step]
    #[arg(long, value_name = "LENGTH", help_heading = "Time")]
    baseline: Option<Length>,
    /// How far the first row looks back before admission [default: 12h]
    #[arg(long, value_name = "LENGTH", help_heading = "Time")]
    look_back: Option<Length>,
    /// Keep deaths after discharge too, up to this long after time zero, such as 28d
    #[arg(long, value_name = "LENGTH", help_heading = "Time")]
    follow_up: Option<Length>,

    /// A TOML file that adds to or overrides the dictionary
    #[arg(long, value_name = "FILE", help_heading = "Concepts")]
    concepts: Option<PathBuf>,
    /// The treatments [built-in default: antibiotic,vasopressor,ventilation]
    #[arg(long, value_name = "CONCEPTS", value_delimiter = ',', help_heading = "Concepts")]
    treatments: Option<Vec<String>>,
    /// The outcomes [built-in default: wbc,mbp,spo2]
    #[arg(long, value_name = "CONCEPTS", value_delimiter = ',', help_heading = "Concepts")]
    outcomes: Option<Vec<String>>,
    /// Leave these out, with any table that only they need
    #[arg(long, value_name = "CONCEPTS", value_delimiter = ',', help_heading = "Concepts")]
    exclude: Option<Vec<String>>,
    /// Drop values outside the dictionary's narrower ranges
    #[arg(long, help_heading = "Concepts")]
    tight_ranges: bool,

    /// Start from a ready cohort; other flags override its parts
    #[arg(long, visible_alias = "cohort", value_name = "NAME", help_heading = "Cohort")]
    preset: Option<CohortPreset>,
    /// Keep the stays (column stay_id) or patients (subject_id) in this table
    #[arg(long, value_name = "FILE", help_heading = "Cohort")]
    ids: Option<PathBuf>,
    /// Keep each patient's first stay only
    #[arg(long, help_heading = "Cohort")]
    first_stay: bool,
    /// The lowest age on admission
    #[arg(long, value_name = "YEARS", help_heading = "Cohort")]
    min_age: Option<f64>,
    /// The highest age on admission
    #[arg(long, value_name = "YEARS", help_heading = "Cohort")]
    max_age: Option<f64>,
    /// Keep stays in which all of these were on before time zero
    #[arg(long, value_name = "CONCEPTS", value_delimiter = ',', help_heading = "Cohort")]
    before_zero: Option<Vec<String>>,
    /// Censor stays after this many rows
    #[arg(long, value_name = "N", help_heading = "Cohort")]
    max_steps: Option<usize>,

    /// The shortest stay
    #[arg(long, value_name = "LENGTH", help_heading = LATER)]
    min_length: Option<Length>,
    /// The longest stay
    #[arg(long, value_name = "LENGTH", help_heading = LATER)]
    max_length: Option<Length>,
    /// The fewest rows of a stay
    #[arg(long, value_name = "N", help_heading = LATER)]
    min_steps: Option<usize>,
    /// Keep stays in which all of these were ever on
    #[arg(long, value_name = "CONCEPTS", value_delimiter = ',', help_heading = LATER)]
    ever: Option<Vec<String>>,
}

const LATER: &str = "Cohort, by facts from after time zero (the panel records these, and they bias effects)";

pub fn run(args: ConvertArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let (format, options) = match args {
        ConvertArgs::Mimic(options) => (Format::Mimic, options),
        ConvertArgs::Meds(options) => (Format::Meds, options),
        ConvertArgs::Events(options) => (Format::Events, options),
        ConvertArgs::Concepts => return print_out(BUILT_IN_CONCEPTS.as_bytes()),
    };
    let mut settings = options.config.read(options.preset.map(ConvertSettings::from).unwrap_or_default())?;
    overlay!(settings, options; step, baseline, look_back, follow_up, concepts, treatments, outcomes, exclude);
    overlay!(settings.cohort, options; ids, min_age, max_age, before_zero, max_steps);
    overlay!(settings.cohort, options; min_length, max_length, min_steps, ever);
    settings.tight_ranges |= options.tight_ranges;
    settings.cohort.first_stay |= options.first_stay;
    let done = deconf::convert_files(format, &options.source, &settings, options.output.file()?, terminal)?;
    let Conversion { source, rows, units, patients, deaths, .. } = &done;
    let size =
        format!("{rows} rows of {}, {units} stays, {patients} patients, {deaths} deaths in a stay", settings.step);
    terminal.print(&done, || format!("{done}\n\nWrote {} from {source}: {size}", options.output.output.display()))
}
