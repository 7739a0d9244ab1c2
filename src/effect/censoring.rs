//! The models of staying under observation.

use itertools::Itertools;

use super::course::OBSERVED;
use super::features::{Group, standardised};
use super::fitter::Fitter;
use super::layout::Layout;
use super::regression::{Predictions, Regression, Response, unless};
use super::window::{Fate, Slot, Window, comes_first};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::panel::Encoded;
use crate::stats::{Family, logit, mean};

/// The ways of being lost from sight, in their order within a step.
pub struct Censoring {
    /// Whether it is known that the step ended in an event or did not.
    pub seen: Predictions,
    /// No event, given the row's own outcomes. Only where those come first and events count as drop-out.
    pub remain: Option<Predictions>,
    /// No drop-out.
    pub stay: Predictions,
    /// Not yet at the row where the panel ends for everyone. Only where that cuts some origins short and not others.
    pub in_time: Option<Predictions>,
    /// By offset, whether it does.
    is_cut: Vec<bool>,
}

impl Censoring {
    pub fn fit(fitter: &Fitter) -> Result<Self> {
        let (study, window) = (fitter.study, &fitter.study.window);
        let layout = fitter.layout(&study.features.censoring, study.all_treatments()).additive();
        let fit = |name: &str, layout: Layout, response: Response| {
            fitter
                .fit(Regression { name: name.into(), family: Family::Logistic, layout, response, split_by: None }, &[])
        };
        let with_outcomes = |name, leaves: &dyn Fn(&Slot) -> bool, response: Response| {
            let outcomes = own_outcomes(study.encoded, window, leaves).filter(|_| layout.features.is_learned());
            fit(name, layout.clone().with(outcomes.as_ref(), Group::Extra), response)
        };
        let drops_out = |slot: &Slot| slot.fate == Fate::Censored && !window.is_final(slot);
        let stay = with_outcomes("staying under observation", &drops_out, &|_, slot| {
            unless(slot.fate != Fate::Continues && !drops_out(slot), slot.fate == Fate::Continues)
        })?;
        let remain = study.sees_leavers.then(|| {
            with_outcomes("having no event", &|slot| slot.fate.is_event(), &|_, slot| {
                unless(slot.fate == Fate::Lost, slot.fate.is_event_free())
            })
        });

        // Late origins differ from early ones, so early ones in a like state must be weighted up for them. The row's
        // number decides who is cut short, and is kept from the model.
        let mut counts = vec![[0.0; 2]; window.longest];
        for slot in window.slots.iter().filter(|slot| slot.fate.is_event_free()) {
            counts[slot.offset as usize][usize::from(window.is_final(slot))] += 1.0;
        }
        let is_cut = counts.iter().map(|[going, cut]| *going > 0.0 && *cut > 0.0).collect_vec();
        let in_time = is_cut.contains(&true).then(|| {
            let usual = Matrix::from_fn(window.slots.len(), 1, |at, _| {
                let [going, cut] = counts[window.slots[at].offset as usize];
                logit((going + 0.5) / (going + cut + 1.0)) as f32
            });
            let layout = layout.clone().without_row_number().with(Some(&usual), Group::Extra);
            fit("not reaching the panel's end", layout, &|_, slot| {
                unless(!slot.fate.is_event_free() || !is_cut[slot.offset as usize], !window.is_final(slot))
            })
        });
        Ok(Self {
            seen: fit("being seen through the step", layout.clone(), &|_, slot| f32::from(slot.fate != Fate::Lost))?,
            remain: remain.transpose()?,
            stay,
            in_time: in_time.transpose()?,
            is_cut,
        })
    }

    /// The probability of another row, for a unit that had no event in slot number `at`.
    #[inline]
    pub fn next_row(&self, at: usize, window: &Window) -> f32 {
        let in_time = self.in_time.as_ref().filter(|_| self.is_cut[window.slots[at].offset as usize]);
        self.stay.at(OBSERVED, at) * in_time.map_or(1.0, |model| model.at(OBSERVED, at))
    }

    pub fn models(&self) -> impl Iterator<Item = &Predictions> {
        [&self.seen, &self.stay].into_iter().chain(&self.remain).chain(&self.in_time)
    }
}

/// The outcomes that follow each slot's treatment but come before its leaving; their mean where missing.
fn own_outcomes(encoded: &Encoded, window: &Window, leaves: &dyn Fn(&Slot) -> bool) -> Option<Matrix> {
    let column = |outcome: usize| {
        let values = window.slots.iter().map(|slot| encoded.next_outcomes[(slot.row as usize, outcome)]);
        let usual = mean(&values.clone().filter(|value| !value.is_nan()).collect_vec());
        values.map(|value| if value.is_nan() { usual } else { value }).collect_vec()
    };
    let outcomes = (0..encoded.outcome_names.len()).filter(|&outcome| comes_first(encoded, window, outcome, leaves));
    let columns = outcomes.map(column).collect_vec();
    (!columns.is_empty()).then(|| standardised(window.slots.len(), &columns, columns.len()))
}
