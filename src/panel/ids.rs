//! Ids and categories as small ordered numbers.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::io::{BadCell, cell_text, labels, numbers};

/// A column of ids, ranked. The ranks and keys do not depend on the column's type or the order of its rows.
pub(super) struct Ids {
    /// Each row's place among the distinct ids.
    pub ranks: Vec<u32>,
    /// A stable hash of each distinct id.
    pub keys: Vec<u64>,
}

impl Ids {
    pub(super) fn read(array: &ArrayRef) -> Result<Self, BadCell> {
        let missing = |row| BadCell { row, problem: "the id is missing; fill it in or remove the row".into() };
        if array.data_type().is_floating() {
            check_whole(array)?;
        }
        let is_number = array.data_type().is_integer() || array.data_type().is_floating();
        let integers = is_number.then(|| cast(array, &DataType::Int64).ok()).flatten();
        // What is null after the cast was missing or too large; as text, the two can be told apart.
        if let Some(integers) = integers.filter(|integers| integers.null_count() == 0) {
            let values = integers.as_primitive::<Int64Type>().values();
            let distinct = values.iter().dedup().sorted_unstable().dedup().copied().collect_vec();
            let mut ranks = Vec::with_capacity(values.len());
            for run in values.chunk_by(|a, b| a == b) {
                ranks.resize(ranks.len() + run.len(), distinct.partition_point(|&id| id < run[0]) as u32);
            }
            return Ok(Self { ranks, keys: distinct.iter().map(|id| key(&id.to_string())).collect() });
        }
        let text = labels(array)?;
        let (distinct, ranks) = rank_labels(&text);
        let ranks = ranks.into_iter().enumerate().map(|(row, rank)| rank.ok_or_else(|| missing(row))).try_collect()?;
        Ok(Self { ranks, keys: distinct.into_iter().map(key).collect() })
    }
}

/// Leading zeros are left out, so that a patient stays in their split when a spreadsheet drops them.
fn key(id: &str) -> u64 {
    xxh3_64(id.trim_start_matches('0').as_bytes())
}

/// Ids stored as floats may have merged, unless they are whole and small enough to be exact.
fn check_whole(array: &ArrayRef) -> Result<(), BadCell> {
    let limit = if *array.data_type() == DataType::Float64 { 2f64.powi(53) } else { 2f64.powi(24) };
    match numbers(array)?.iter().position(|id| id.fract().abs() > 0.0 || id.abs() >= limit) {
        Some(row) => {
            let id = cell_text(array, row);
            Err(BadCell { row, problem: format!("the id {id} may have been rounded; save ids as integers or text") })
        }
        None => Ok(()),
    }
}

/// The distinct labels in order, integers by their value, and each row's place among them.
pub(super) fn rank_labels(text: &StringArray) -> (Vec<&str>, Vec<Option<u32>>) {
    let mut places: HashMap<&str, u32> = text.iter().flatten().dedup().map(|label| (label, 0)).collect();
    let mut distinct = places.keys().copied().collect_vec();
    distinct.sort_by_cached_key(|&label| (label.parse().unwrap_or(i128::MAX), label));
    places.extend(distinct.iter().copied().zip(0..));
    let runs = text.iter().dedup_with_count();
    let ranks = runs.flat_map(|(count, label)| std::iter::repeat_n(label.map(|label| places[label]), count)).collect();
    (distinct, ranks)
}
