//! Fused layers with hand-written backward passes, and the one training loop.

mod dense;
mod loss;
mod lstm;
mod mlp;
mod packing;
mod parameters;
mod perceptron;
mod recurrent;
#[cfg(test)]
mod reference_tests;
mod settings;
mod train;

pub use dense::Dense;
pub use loss::{Loss, softplus};
pub use lstm::{Dropout, LstmShape};
pub use mlp::MlpShape;
pub use packing::{Slot, Span};
pub use parameters::{Layout, Parameters, Tensor};
pub use perceptron::{Perceptron, PerceptronTargets};
pub use recurrent::{Pass, Recurrent};
pub use settings::{Network, NetworkSettings, Workload};
pub use train::{Backward, Curve, Objective, SHARD, Schedule, Training, train};
