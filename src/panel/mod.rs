//! Roles, reading, validation, splits and encoding.

mod cohort;
mod columns;
mod data;
mod doubts;
mod encode;
mod encoded;
mod encoder;
mod ids;
mod inputs;
mod obstacles;
mod order;
mod read;
mod resolve;
mod roles;
mod split;
mod summary;
#[cfg(test)]
mod tests;
mod time;
mod transform;
mod variable;

pub use cohort::Cohort;
pub use data::{Ending, Panel, Units};
pub use encoded::{Encoded, Input, InputKind, Novelty, Split, Unfamiliar};
pub use encoder::{Coding, ColumnCode, Encoder, Standardisation};
pub use inputs::Inputs;
pub(crate) use read::IN_MEMORY;
pub(crate) use roles::with_metadata;
pub use roles::{FollowUp, InputRole, OutcomeTiming, PANEL_FORMAT_VERSION, PanelMetadata, Roles};
pub use split::{SplitSettings, Splitter};
pub use summary::{ColumnSummary, Endings, LevelShare, Spread, StepSummary, Summary, TreatmentSummary};
pub use time::{Step, describe_seconds};
pub use transform::Transform;
pub use variable::{TreatmentKind, Variable};
