//! Roles, reading, validation, splits and encoding.

mod cohort;
mod columns;
mod data;
mod doubts;
mod encode;
mod encoded;
mod encoder;
mod ids;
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

pub use cohort::Cohort;
pub use data::{Ending, Panel, Units, Variable};
pub use encoded::{Encoded, Input, InputKind, InputRole, Split};
pub use encoder::Encoder;
pub(crate) use resolve::with_metadata;
pub use roles::{FollowUp, OutcomeTiming, PANEL_FORMAT_VERSION, PanelMetadata, Roles};
pub use split::SplitSettings;
pub use summary::{ColumnSummary, Endings, LevelShare, Spread, StepSummary, Summary, TreatmentSummary};
pub use time::{Step, describe_seconds};
pub use transform::Transform;
