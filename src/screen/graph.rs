//! What a screen finds.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::features::Features;
use super::roles::{self, Covariate};
use super::series::{Moment, Series, SeriesRole};
use super::timeline::Timeline;
use super::{Accuracy, ScreenSettings};
use crate::panel::{Panel, describe_seconds};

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
    /// The length of a step, where known.
    pub step_seconds: Option<f64>,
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

/// An edge between series, by their indices.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub cause: usize,
    pub effect: usize,
    /// The strongest first.
    pub delays: Vec<usize>,
    pub score: f64,
    pub validation: f64,
    pub stability: Option<f64>,
}

/// What a method returns.
pub(super) struct Findings {
    pub features: Vec<Features>,
    pub links: Vec<Link>,
    /// Each (cause, effect) with any sign of a link, whether or not it became one.
    pub hints: Vec<(usize, usize)>,
    /// The series that share a hidden factor.
    pub sharing: Vec<usize>,
}

impl Findings {
    /// Whether the effect also acts on the cause at delay 0.
    fn is_mutual(&self, link: &Link) -> bool {
        let is_reverse = |other: &Link| (other.effect, other.cause) == (link.cause, link.effect);
        link.delays.contains(&0) && self.links.iter().any(|other| is_reverse(other) && other.delays.contains(&0))
    }

    pub fn is_directed(&self, link: &Link) -> bool {
        link.delays[0] > 0 || !self.is_mutual(link)
    }
}

impl Screen {
    pub(super) fn new(
        panel: &Panel,
        series: &[Series],
        timeline: &Timeline,
        settings: &ScreenSettings,
        mut findings: Findings,
    ) -> Self {
        findings.links.sort_by(|a, b| a.effect.cmp(&b.effect).then(b.score.total_cmp(&a.score)));
        let name = |index: usize| series[index].name().to_owned();
        let nodes = series.iter().zip(&findings.features).map(|(series, features)| {
            let reason = if features.is_nearly_empty() { "too few measurements" } else { "constant" };
            let skipped = (!features.is_usable()).then(|| reason.to_owned());
            Node { name: series.name().to_owned(), role: series.role, skipped }
        });
        let edges = findings.links.iter().map(|link| Edge {
            cause: name(link.cause),
            effect: name(link.effect),
            delay: link.delays[0],
            delay_time: describe_delay(panel, link.delays[0]),
            delays: link.delays.iter().copied().sorted().collect(),
            score: link.score,
            validation: link.validation,
            stability: link.stability,
            directed: findings.is_directed(link),
        });
        let pairs = findings.links.iter().filter(|link| link.cause < link.effect && findings.is_mutual(link));
        let pairs = pairs.map(|link| (vec![link.cause, link.effect], HiddenCauseSign::MutualPair));
        let factor = (!findings.sharing.is_empty()).then(|| (findings.sharing.clone(), HiddenCauseSign::SharedFactor));
        let hidden_causes = factor.into_iter().chain(pairs);
        let hidden_causes =
            hidden_causes.map(|(group, sign)| HiddenCause { series: group.into_iter().map(name).collect(), sign });
        Self {
            nodes: nodes.collect(),
            edges: edges.collect(),
            hidden_causes: hidden_causes.collect(),
            covariates: roles::classify(series, &findings, timeline.stretches.len()),
            lags: lags(series, &findings.links).map(|(cause, lag)| (name(cause), lag)).collect(),
            units: timeline.stretches.len(),
            rows: timeline.rows(),
            rows_offered: timeline.rows_offered,
            max_delay: timeline.max_delay,
            step_seconds: panel.metadata().step_seconds,
            settings: settings.clone(),
            truth: None,
        }
    }

    /// Whether a series depends on its own past.
    pub fn has_self_link(&self, name: &str) -> bool {
        self.edges.iter().any(|edge| edge.cause == name && edge.effect == name)
    }

    /// The covariates and statics that `--prune` drops.
    pub fn prunable(&self) -> impl Iterator<Item = &str> {
        self.covariates.iter().filter(|covariate| covariate.prunable).map(|covariate| covariate.name.as_str())
    }
}

/// Delays count rows between measurements. Lags count back from the row of a treatment, whose outcome may stand in
/// the next row, and whose inputs may hold the outcome of the row before.
fn lags(series: &[Series], links: &[Link]) -> impl Iterator<Item = (usize, usize)> {
    let links = links.iter().filter(|link| series[link.effect].role.is_in_question());
    let lags = links.flat_map(|link| {
        let shift = usize::from(series[link.effect].moment == Moment::BeforeTreatment)
            + usize::from(series[link.cause].moment == Moment::AfterTreatment);
        link.delays.iter().map(move |delay| (link.cause, delay.saturating_sub(shift)))
    });
    lags.filter(|&(_, lag)| lag > 1).sorted().dedup()
}

fn describe_delay(panel: &Panel, delay: usize) -> String {
    let size = panel.step.map_or(1.0, |step| step.size());
    match (panel.metadata().step_seconds, &panel.roles().time) {
        _ if delay == 0 => "same step".into(),
        (Some(seconds), _) => describe_seconds(seconds * delay as f64),
        (None, Some(column)) if size != 1.0 => format!("{} ({column})", (size * delay as f64) as f32),
        _ if delay == 1 => "1 step".into(),
        _ => format!("{delay} steps"),
    }
}
