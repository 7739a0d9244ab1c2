//! An even sample of a long list.

use itertools::Itertools;

/// `count` places in a list of `length`, of which a few may repeat. Multiples of the golden ratio spread evenly without
/// falling into step with any period in the data, such as the units' lengths.
pub fn spread_over(length: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| ((index as f64 * 0.618_033_988_749_895).fract() * length as f64) as usize)
}

/// At most `most` of the items, in their order.
pub fn sample<T: Copy>(items: Vec<T>, most: usize) -> Vec<T> {
    if items.len() <= most {
        return items;
    }
    spread_over(items.len(), most).sorted_unstable().dedup().map(|place| items[place]).collect()
}
