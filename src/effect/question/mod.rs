//! The question, resolved against a panel. No model is fitted here.

mod arms;
mod concerns;
mod controls;
mod formula;
mod origins;
mod outcomes;
mod regressors;
mod resolve;
mod settings;
mod subgroups;
mod trajectory;
mod window;

pub use arms::{Arm, OBSERVED};

pub use origins::FlowStep;
pub use outcomes::{Estimand, OutcomeKind, Outcomes, Target};
pub use regressors::{Regressors, TreatmentProduct};
pub use resolve::Question;
pub use settings::{AfterEvent, EffectOrigin, EffectSettings, Formula, Formulas, SensitivitySettings};
pub use trajectory::{EndValue, MeasuredOutcome, Survivor, Trajectory};
pub use window::{Slot, Window};
