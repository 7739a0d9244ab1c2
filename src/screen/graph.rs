//! What a screen finds.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::discovery::Discovery;
use super::features::SkipReason;
use super::roles::{self, Covariate};
use super::sample::ScreenSample;
use super::series::{Moment, SeriesRole};
use super::settings::ScreenSettings;

/// A panel's temporal graph: the contents of `screen.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Screen {
    /// Every series.
    pub nodes: Vec<Node>,
    /// At most one for each cause and effect.
    pub edges: Vec<Edge>,
    /// Series that seem to share a cause that is not in the panel.
    pub hidden_causes: Vec<HiddenCause>,
    /// What each covariate and static is to the question. Empty without treatments.
    pub covariates: Vec<Covariate>,
    /// The earlier values, as column and rows back, that a model of the treatments and outcomes should see beyond
    /// the row before.
    pub lags: Vec<(String, usize)>,
    /// The units screened.
    pub units: usize,
    /// The rows screened.
    pub rows: usize,
    /// The rows that those were sampled from.
    pub rows_offered: usize,
    /// The longest delay that could be found, in steps.
    pub max_delay: usize,
    /// The settings used.
    pub settings: ScreenSettings,
    /// The agreement with a known graph, if one was given.
    pub truth: Option<Accuracy>,
}

/// A series.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// Its column.
    pub name: String,
    /// The column's role.
    pub role: SeriesRole,
    /// Why it could not be screened, if so.
    pub skipped: Option<String>,
    /// The same as a code.
    #[serde(default)]
    pub skip_reason: Option<SkipReason>,
}

/// The cause helps to predict the effect, given the effect's other causes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    /// A column.
    pub cause: String,
    /// A column; the same one if the series depends on its own past.
    pub effect: String,
    /// Rows from the cause to the effect, where it acts most strongly.
    pub delay: usize,
    /// That delay in the panel's time unit, such as `12 h`.
    pub delay_time: String,
    /// Every delay at which it acts.
    pub delays: Vec<usize>,
    /// Regression: the share of the effect's remaining loss that the cause removes. Attention: the raw attention score.
    pub score: f64,
    /// Regression: that share on folds that the coefficients were not fitted to. Attention: the share of what training
    /// gained that shuffling the cause undoes.
    pub validation: f64,
    /// The share of resamples in which the edge is found again, if there were any.
    pub stability: Option<f64>,
    /// False if the two series move together within a step and either may be the cause. Both edges are then listed.
    pub directed: bool,
}

/// Series that seem to share a hidden cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HiddenCause {
    /// Their columns.
    pub series: Vec<String>,
    /// What points to it.
    pub sign: HiddenCauseSign,
}

/// What points to a hidden cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HiddenCauseSign {
    /// Two series each predict the other at delay 0.
    MutualPair,
    /// Many series move together within a step. No same-step edges are listed among them.
    SharedFactor,
}

/// How well a screen agrees with a known graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Accuracy {
    /// Over all pairs of cause and effect.
    #[serde(flatten)]
    pub all: Score,
    /// Without the edges from a series to itself.
    pub without_self_links: Score,
    /// The share of the true edges found whose delay is right; absent if none of them has a known delay.
    pub delay_accuracy: Option<f64>,
}

/// Agreement over some pairs of cause and effect. A ratio of nothing to nothing counts as 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// Edges found and true.
    pub true_positives: usize,
    /// Edges found and not true.
    pub false_positives: usize,
    /// True edges not found.
    pub false_negatives: usize,
    /// The share of the edges found that are true.
    pub precision: f64,
    /// The share of the true edges that were found.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
}

impl Screen {
    /// The fields for people, `skipped` and `delay_time`, are left for the report to fill in.
    pub(super) fn new(sample: &ScreenSample, mut discovery: Discovery) -> Self {
        discovery.links.sort_by(|a, b| a.effect.cmp(&b.effect).then(b.score.total_cmp(&a.score)));
        let nodes = sample.all().map(|index| Node {
            name: sample.name(index),
            role: sample.role(index),
            skipped: None,
            skip_reason: sample.features[index].skip_reason(),
        });
        let edges = discovery.links.iter().map(|link| Edge {
            cause: sample.name(link.cause),
            effect: sample.name(link.effect),
            delay: link.delays[0],
            delay_time: String::new(),
            delays: link.delays.iter().copied().sorted().collect(),
            score: link.score,
            validation: link.validation,
            stability: link.stability,
            directed: discovery.is_directed(link),
        });
        let timeline = &sample.timeline;
        Self {
            nodes: nodes.collect(),
            edges: edges.collect(),
            hidden_causes: hidden_causes(sample, &discovery),
            covariates: roles::classify(sample, &discovery),
            lags: lags(sample, &discovery),
            units: timeline.spans.len(),
            rows: timeline.rows(),
            rows_offered: timeline.rows_offered,
            max_delay: timeline.max_delay,
            settings: sample.settings.clone(),
            truth: None,
        }
    }

    /// Whether a series depends on its own past.
    pub fn has_self_link(&self, name: &str) -> bool {
        self.edges.iter().any(|edge| edge.cause == name && edge.effect == name)
    }

    /// Each series that could not be screened, with the reason.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.nodes.iter().filter_map(|node| Some((node.name.as_str(), node.skipped.as_deref()?)))
    }

    /// The covariates and statics that a fit with `prune` drops.
    pub fn prunable(&self) -> impl Iterator<Item = &str> {
        self.covariates.iter().filter(|covariate| covariate.prunable).map(|covariate| covariate.name.as_str())
    }
}

fn hidden_causes(sample: &ScreenSample, discovery: &Discovery) -> Vec<HiddenCause> {
    let of =
        |group: &[usize], sign| HiddenCause { series: group.iter().map(|&index| sample.name(index)).collect(), sign };
    let factor = (!discovery.sharing.is_empty()).then(|| of(&discovery.sharing, HiddenCauseSign::SharedFactor));
    let pairs = discovery.links.iter().filter(|link| link.cause < link.effect && discovery.is_mutual(link));
    factor.into_iter().chain(pairs.map(|link| of(&[link.cause, link.effect], HiddenCauseSign::MutualPair))).collect()
}

/// Delays count rows between measurements. Lags count back from the row of a treatment, whose outcome may stand in
/// the next row.
fn lags(sample: &ScreenSample, discovery: &Discovery) -> Vec<(String, usize)> {
    let links = discovery.links.iter().filter(|link| sample.role(link.effect).is_in_question());
    let by_links = links.flat_map(|link| {
        let shift = usize::from(sample.series[link.effect].moment == Moment::BeforeTreatment);
        link.delays.iter().map(move |delay| (link.cause, delay.saturating_sub(shift)))
    });
    // A mean so far acts at every delay. That of a treatment needs no lags: the models count earlier treatments.
    let is_treatment = |index| sample.role(index) == SeriesRole::Treatment;
    let levels = discovery.levels.iter().filter(|&&(cause, effect)| !is_treatment(cause) && is_treatment(effect));
    let by_levels = levels.map(|&(cause, _)| cause).cartesian_product(1..=sample.timeline.max_delay);
    let lags = by_links.chain(by_levels).filter(|&(_, lag)| lag > 1).sorted().dedup();
    lags.map(|(cause, lag)| (sample.name(cause), lag)).collect()
}
