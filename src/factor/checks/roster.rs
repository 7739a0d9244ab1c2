//! Telling whether a panel holds a model's training patients, without keeping their ids.

use itertools::Itertools;
use rand::Rng;

use crate::linalg::dot;
use crate::panel::{Encoded, Split};
use crate::seed;

/// Evidence of shared patients, in standard errors, that chance reaches once in a thousand panels.
const CLEAR: f64 = 3.1;

/// A sketch of the training patients (Alon, Matias and Szegedy 1996): sums of random signs that their ids decide.
///
/// Two sketches correlate as far as their patients are the same. There is one sum for every four patients or more, so
/// dozens of shared patients show, while any one is lost in the noise of the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Roster {
    pub patients: usize,
    pub sums: Vec<i32>,
}

/// Whether a panel has training patients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    Found,
    /// The sketch cannot tell, as when a small panel is cut from a large one.
    Possible,
    /// None shows, though it would if one set lay within the other.
    Unlikely,
}

impl Roster {
    /// The sketch of a panel's training patients.
    pub fn of_training(data: &Encoded) -> Self {
        Self::of(&training_keys(data))
    }

    fn of(keys: &[u64]) -> Self {
        Self { patients: keys.len(), sums: sums(keys, (keys.len() / 4).clamp(32, 1024)) }
    }

    /// Whether patients whom the model would put in its training split really were there.
    pub fn overlap(&self, data: &Encoded) -> Overlap {
        self.compare(&training_keys(data))
    }

    fn compare(&self, keys: &[u64]) -> Overlap {
        let exact = |sums: &[i32]| sums.iter().map(|&sum| f64::from(sum)).collect_vec();
        let (trained, others) = (exact(&self.sums), exact(&sums(keys, self.sums.len())));
        let length = others.len() as f64;
        let shared = dot(&trained, &others) / length;
        let margin = CLEAR * (dot(&trained, &trained) * dot(&others, &others) / length).sqrt() / length;
        if shared > margin {
            Overlap::Found
        } else if shared + margin < self.patients.min(keys.len()) as f64 {
            Overlap::Unlikely
        } else {
            Overlap::Possible
        }
    }
}

fn training_keys(data: &Encoded) -> Vec<u64> {
    let key = |unit: u32| data.units.patient_keys[data.units.patient[unit as usize] as usize];
    data.units_in(Split::Train).into_iter().map(key).sorted_unstable().dedup().collect()
}

fn sums(keys: &[u64], length: usize) -> Vec<i32> {
    let mut sums = vec![0; length];
    for &key in keys {
        let mut rng = seed::stream(key, 0);
        for sums in sums.chunks_mut(32) {
            let signs = rng.next_u32();
            sums.iter_mut().enumerate().for_each(|(bit, sum)| *sum += 2 * ((signs >> bit) & 1) as i32 - 1);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_of_shared_patients_show_and_single_ones_do_not() {
        let keys = |range: std::ops::Range<u64>| range.collect_vec();
        let roster = Roster::of(&keys(0..2000));
        for shared in [0..2000, 0..200, 0..8000, 1500..2500] {
            assert_eq!(roster.compare(&keys(shared.clone())), Overlap::Found, "{shared:?}");
        }
        assert_eq!(roster.compare(&keys(2000..4000)), Overlap::Unlikely);
        assert!((0..500).filter(|&key| roster.compare(&[key]) == Overlap::Found).count() < 10);
    }

    #[test]
    fn a_small_part_of_the_training_patients_is_not_taken_for_new() {
        let roster = Roster::of(&(0..40_000).collect_vec());
        let parts = (0..20).map(|part| roster.compare(&(120 * part..120 * (part + 1)).collect_vec())).collect_vec();
        assert!(parts.contains(&Overlap::Possible) && !parts.contains(&Overlap::Unlikely), "{parts:?}");
    }
}
