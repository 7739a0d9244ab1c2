//! Cross-fitted prediction: every row is predicted by a model that saw none of its fold.
//!
//! A [`Stack`] starts from a ridge GLM, and adds each [`Learner`] that improves on it. [`Glm`](crate::stats::Glm) solves
//! one regression exactly, with a given penalty. Here penalties are tuned and every fold is left out, from
//! single-precision cross products, which is enough for a prediction and several times faster.

mod learner;
mod network;
mod ridge;
mod stack;
mod table;
#[cfg(test)]
mod tests;

pub use learner::{TrainingSet, cross_fit};
pub use network::SmallNetwork;
pub use ridge::{Penalty, Ridge, fit_linear};
pub use stack::{Indices, Stack, StackSettings};
pub use table::{FoldSums, FoldTable};
