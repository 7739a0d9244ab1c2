//! What `model.json` and `weights.safetensors` hold. `v2` has the current format's types, and `v1` migrates to them.

mod names;
mod restore;
mod store;
mod tensors;
pub mod v1;
mod v2;

pub use restore::restore;
pub use store::store;
pub use tensors::StoredTensors;
