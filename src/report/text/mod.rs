//! The `Display` of the results that have no page of their own.

mod convert;
mod fit;
mod inspect;
mod predict;
mod simulate;

pub(super) use inspect::name_and_role;

use super::toolkit::{paragraphs, table};
