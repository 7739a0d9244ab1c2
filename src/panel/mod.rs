//! Roles, reading, validation, splits and encoding.

mod cohort;
mod data;
mod encoded;
mod roles;

pub use cohort::Cohort;
pub use data::{Ending, Panel, Units, Variable};
pub use encoded::{Encoded, Input, InputKind, InputRole, Split};
pub use roles::{FollowUp, OutcomeTiming, PanelMetadata, Roles};
