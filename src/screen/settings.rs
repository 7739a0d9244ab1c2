//! The settings of a screen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::error::{Error, Result, require, require_within};
use crate::message::{message, setting};

pub(super) const DEFAULT_ROWS: usize = 50_000;
const LONGEST_DELAY: usize = 256;

/// How edges are found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Additive regressions on earlier values; a cause must add to what the other causes explain.
    Regression,
    /// TCDF: attention-based convolutional networks, validated by shuffling.
    Attention,
}

/// The settings of the screen.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenSettings {
    /// How edges are found.
    #[default(Method::Regression)]
    pub method: Method,
    /// The longest delay, in steps, that the regressions look for.
    #[default(10)]
    pub max_delay: usize,
    /// The regressions' nominal chance of a false edge, for delayed and for same-step edges each.
    #[default(0.05)]
    pub alpha: f64,
    /// The least share of its effect's remaining loss that a regression's edge must remove. For a binary effect,
    /// whose loss is mostly chance, a third of it.
    #[default(0.003)]
    pub min_gain: f64,
    /// The same between series that share a hidden factor, which can be adjusted for only roughly.
    #[default(0.05)]
    pub min_gain_shared: f64,
    /// Resamples for the stability of edges. Left out: 50 for the regressions, and none for the networks, each of
    /// which is trained again on every resample.
    pub resamples: Option<usize>,
    /// Samples patients down to about this many rows. Left out: 50,000, and fewer with more than 50 series; the
    /// networks take every row.
    pub max_rows: Option<usize>,
    /// The networks of the `attention` method.
    pub attention: AttentionSettings,
}

/// TCDF's settings. The defaults are the paper's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AttentionSettings {
    /// The weights of each convolution.
    pub kernel_size: usize,
    /// Layer l, from 0, spaces its weights `dilation` to the power l steps apart.
    pub dilation: usize,
    /// Convolutions after the first.
    pub hidden_layers: usize,
    /// Updates, each on all rows.
    pub epochs: usize,
    /// Adam's step size.
    pub learning_rate: f32,
    /// A candidate is a cause if shuffling it leaves at most this share of what training gained.
    pub significance: f64,
}

impl Default for AttentionSettings {
    fn default() -> Self {
        Self { kernel_size: 4, dilation: 4, hidden_layers: 0, epochs: 1000, learning_rate: 0.01, significance: 0.8 }
    }
}

impl AttentionSettings {
    /// The distance between the weights of each layer.
    pub(super) fn spacings(&self) -> impl Iterator<Item = usize> {
        (0..=self.hidden_layers as u32).map(|layer| self.dilation.pow(layer))
    }

    /// The steps that a network sees of each series.
    pub(super) fn receptive_field(&self) -> usize {
        1 + (self.kernel_size - 1) * self.spacings().sum::<usize>()
    }

    fn check(&self) -> Result<()> {
        require_within("screen.attention.kernel_size", self.kernel_size, 1, 64)?;
        require_within("screen.attention.dilation", self.dilation, 1, 64)?;
        require_within("screen.attention.hidden_layers", self.hidden_layers, 0, 7)?;
        require_within("screen.attention.epochs", self.epochs, 1, 100_000)?;
        require_within("screen.attention.learning_rate", self.learning_rate, 1e-9, 10.0)?;
        require_within("screen.attention.significance", self.significance, 0.0, 1.0)?;
        if self.receptive_field() > LONGEST_DELAY {
            return Err(Error::usage(format!(
                "the networks would see {} steps, past the limit of {LONGEST_DELAY}; lower `hidden_layers`, \
                 `kernel_size` or `dilation`",
                self.receptive_field()
            )));
        }
        Ok(())
    }
}

impl ScreenSettings {
    /// The published procedure.
    pub fn paper() -> Self {
        Self { method: Method::Attention, ..Self::default() }
    }

    /// The same, for a screen that decides what to drop: however many series there are, it takes its full sample.
    pub(crate) fn for_pruning(&self) -> Result<Self> {
        let reason = "\"regression\" with `prune`, since the networks miss many causes";
        require(self.method == Method::Regression, "screen.method", "\"attention\"", reason)?;
        Ok(Self { max_rows: self.max_rows.or(Some(DEFAULT_ROWS)), ..self.clone() })
    }

    pub(super) fn resample_count(&self) -> usize {
        self.resamples.unwrap_or(if self.method == Method::Regression { 50 } else { 0 })
    }

    /// Refuses values out of range, and settings of the method that is not in use.
    pub fn check(&self) -> Result<()> {
        require_within("screen.max_delay", self.max_delay, 1, LONGEST_DELAY)?;
        require_within("screen.alpha", self.alpha, 1e-9, 0.5)?;
        require_within("screen.min_gain", self.min_gain, 0.0, 1.0)?;
        require_within("screen.min_gain_shared", self.min_gain_shared, 0.0, 1.0)?;
        require_within("screen.resamples", self.resample_count(), 0, 1000)?;
        require_within("screen.max_rows", self.max_rows.unwrap_or(100), 100, 50_000_000)?;
        self.attention.check()?;
        let thresholds = |of: &Self| (of.max_delay, of.alpha, of.min_gain, of.min_gain_shared);
        match self.method {
            Method::Regression if self.attention != AttentionSettings::default() => Err(Error::Usage(message!(
                "the networks' settings apply only with `method = \"attention\"` (or ",
                setting("preset").to("paper"),
                ")"
            ))),
            Method::Attention if thresholds(self) != thresholds(&Self::default()) => Err(Error::usage(
                "`max_delay`, `alpha` and the least gains apply only to the regression method; a network's reach \
                 follows from `kernel_size`, `dilation` and `hidden_layers`",
            )),
            _ => Ok(()),
        }
    }
}
