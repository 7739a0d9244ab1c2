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
mod shards;
mod train;

pub use dense::Dense;
pub use loss::{Loss, softplus};
pub use lstm::{Dropout, LstmShape};
pub use mlp::{MlpPass, MlpShape};
pub use packing::PackedStep;
pub use parameters::{NamedTensor, Parameters, Tensor, TensorLayout};
pub use perceptron::{Perceptron, PerceptronTargets};
pub use recurrent::{Recurrent, RecurrentPass};
pub use settings::{Network, NetworkSettings, Workload};
pub use shards::{Shard, fill_shards};
pub use train::{Backward, Curve, Objective, SHARD, Schedule, Training, train};
