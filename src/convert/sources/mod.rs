//! The adapters: each finds a source's stays and opens its tables for the engine.

mod common;
mod events;
mod meds;
mod meds_shard;
mod mimic;

use std::path::Path;

pub(super) use common::{RawData, RawPart};
pub(super) use meds_shard::scan_shard;

use super::ConvertSettings;
use super::account::Account;
use crate::error::Result;

/// The kinds of raw data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A folder of MIMIC-III or MIMIC-IV tables.
    Mimic,
    /// A folder in the Medical Event Data Standard.
    Meds,
    /// Any long tables, described by a mapping file.
    Events,
}

impl Format {
    pub(super) fn open(self, path: &Path, settings: &ConvertSettings, account: &mut Account) -> Result<RawData> {
        match self {
            Self::Mimic => mimic::open(path, settings, account),
            Self::Meds => meds::open(path, settings, account.progress),
            Self::Events => events::open(path, settings, account),
        }
    }
}
