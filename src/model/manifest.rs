//! What a model is and where it came from: `manifest.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FitSettings;
use crate::panel::Roles;

/// The version of the model folder's format.
pub const FORMAT_VERSION: u32 = 2;

/// The contents of `manifest.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The version of the folder's format.
    pub format_version: u32,
    /// The version of deconf that fitted the model.
    pub program_version: String,
    /// A checksum of the panel's ids and values, whatever its file format and row order.
    pub input_checksum: String,
    /// The roles of the columns, with patterns resolved.
    pub roles: Roles,
    /// The settings, with those that were chosen from the data filled in.
    pub settings: FitSettings,
    /// The XXH3 checksum of each file that the model is loaded from.
    pub files: BTreeMap<String, String>,
}
