//! A panel as a model sees it, and the reasons to doubt what the model says of it.

use itertools::Itertools;

use crate::caveat::Concern;
use crate::error::Result;
use crate::model::Model;
use crate::panel::{Encoded, Encoder, Panel};
use crate::progress::Progress;
use crate::report::word_unfamiliar;

/// Encodes a panel, and warns of categories and values unlike those of training.
pub(super) fn encode(encoder: &Encoder, panel: &Panel, progress: &dyn Progress) -> Result<Encoded> {
    let data = encoder.encode(panel)?;
    data.unfamiliar.iter().for_each(|unfamiliar| progress.warn(&word_unfamiliar(unfamiliar, panel)));
    progress.check()?;
    Ok(data)
}

/// Reasons to doubt any result from this model on these data.
pub(super) fn model_concerns(model: &Model, data: &Encoded) -> Vec<Concern> {
    let stored = model.metrics.caveats.iter().filter(|caveat| caveat.is_warning).map(|caveat| caveat.concern.clone());
    let columns = data.unfamiliar.iter().map(|unfamiliar| unfamiliar.column.clone()).dedup().collect_vec();
    let unfamiliar = (!columns.is_empty()).then_some(Concern::UnfamiliarValues { columns });
    stored.chain(model.checks.caution().map(|finding| Concern::FactorModel { finding })).chain(unfamiliar).collect()
}
