//! Treatment effects over time from health records.
//!
//! A [`Panel`] is a validated Arrow table with a row per unit and step. [`fit`] learns a [`Model`] of it, which
//! [forecasts](Model::predict) each patient's outcomes under treatment plans. [`effect`] estimates what the plans do
//! in a population, with confidence intervals and sensitivity analyses.
//!
//! ```
//! use deconf::{FitSettings, PredictSettings, Silent, SimulateSettings, Simulator};
//!
//! let cohort = SimulateSettings { patients: 200, ..SimulateSettings::default() };
//! let panel = deconf::simulate(Simulator::Icu, &cohort)?.panel;
//! let model = deconf::fit(&panel, &FitSettings { horizon: 2, ..FitSettings::default() }, &Silent)?;
//! println!("{}", model.checks.headline);
//!
//! let plans = vec!["off: vasopressor=0".into(), "on: vasopressor=1".into()];
//! let (forecasts, summary) = model.predict(&panel, &PredictSettings { plans, ..Default::default() }, None, &Silent)?;
//! assert_eq!(summary.origins, 200);
//! assert!(forecasts.column_by_name("effect").is_some());
//! # Ok::<(), deconf::Error>(())
//! ```
//!
//! Functions whose names end in `_file` or `_files` do a command's whole job, from paths to an [`Output`]. Nothing
//! here prints: progress and warnings go to a [`Progress`]. No result depends on the number of threads.

#![warn(missing_docs, unnameable_types)]

mod caveat;
mod convert;
mod decisions;
mod effect;
mod error;
mod expression;
mod factor;
mod history;
mod io;
mod learn;
mod linalg;
mod message;
mod model;
mod nn;
mod outcome;
mod panel;
mod plan;
mod progress;

mod report;
mod screen;
mod seed;
mod simulate;
mod stats;
mod workflow;

pub use arrow;
pub use caveat::{Caveat, Concern, CorrectionStatus};
pub use convert::{
    BUILT_IN_CONCEPTS, CohortFilter, CohortPreset, CohortSettings, CohortStep, ConceptCounts, Conversion,
    ConvertSettings, ConvertWarning, Converted, Dropped, Format, Length, TreatmentCounts,
};
pub use decisions::{
    Adjustment, Balance, StepOrder, TreatmentDiagnostics, WeightDiagnostics, WeightSettings, WeightSummary,
};
pub use effect::sensitivity::{
    Benchmark, Bias, Control, Correction, Factors, GammaBound, Interval, Leftover, Loading, NegativeOutcome,
    NextStepEffect, NextStepEffects, Robustness, Sensitivity, ShareBound, Threshold, TreatmentPair, VarianceShare,
};
pub use effect::{
    AfterEvent, Analysis, EffectEstimator, EffectOrigin, EffectSettings, Effects, Estimand, Estimate, Findings,
    FlowStep, Formula, Formulas, Measure, ModelSummary, NaturalCourse, Objection, OutcomeKind, PlanSummary,
    SensitivitySettings, Subgroup, Support, Truncated, Withheld,
};
pub use error::{Error, Result};
pub use factor::checks::{
    Calibration, CalibrationBin, Check, CheckSettings, Checks, Dependence, Finding, FindingCode, Gain, Pair,
    Predictive, Status, StepCheck, TreatmentCheck, Verdict,
};
pub use factor::{Ablation, AblationVariant, Absence, FactorSettings, Memory, VariantResult};
pub use history::Lag;
pub use io::{Output, Table, discard_unfinished_outputs, read_config, read_table, to_json};
pub use message::{Message, Place, Setting};
pub use model::{
    FORMAT_VERSION, FitSettings, Manifest, Metrics, Model, Origin, PlanMean, PredictSettings, PredictSummary,
    PredictionRow, Preset, SplitSize,
};
pub use nn::{Curve, Network, NetworkSettings, Schedule};
pub use outcome::{Coefficient, CoefficientScale, Estimator, HeldOutError, MsmSettings, RmsnSettings};
pub use panel::{
    ColumnSummary, Endings, FollowUp, InputRole, LevelShare, OutcomeTiming, Panel, PanelMetadata, Roles, Split,
    SplitSettings, Spread, Step, StepSummary, Summary, TreatmentSummary,
};
pub use plan::PLAN_STEPS;
pub use progress::{Progress, Silent};
pub use report::{Demo, DemoRow};
pub use screen::{
    Accuracy, AttentionSettings, Covariate, CovariateRole, Edge, HiddenCause, HiddenCauseSign, Method, Node, Score,
    Screen, ScreenSettings, SeriesRole, SkipReason,
};
pub use simulate::{
    AutoregressiveSettings, IcuSettings, LinearSettings, SimulateSettings, Simulation, Simulator, TrueEffect, TrueMean,
    Truth, TumourSettings, simulate,
};
pub use stats::OverSeeds;
pub use workflow::{
    AugmentSummary, CheckPatients, FitSummary, ForecastPlot, PaperExperiment, PaperResult, PaperSettings, PaperVariant,
    ScreenRun, Trial, Tuning, ablation, augment_file, check, check_file, convert, convert_files, demo, effect,
    effect_files, fit, fit_file, inspect_file, paper_experiment, predict_file, screen, screen_file, simulate_files,
    tune,
};
