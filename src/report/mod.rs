//! Every sentence, page and plot, made from result types. Nothing here computes a result.

mod ablation;
mod caveats;
mod checks;
mod convert;
mod demo;
mod effect;
mod fit;
mod forecast_plot;
mod screen;
mod text;
pub mod toolkit;

pub use ablation::ablation_page;
pub use caveats::{Sentences, word_caveats, word_unfamiliar};
pub use checks::word_checks;
pub use convert::ConvertWording;
pub use demo::{Demo, DemoRow};
pub use effect::{effect_page, word_effects};
pub use fit::model_name;
pub use forecast_plot::{ForecastPoint, UnitForecasts, forecast_page, forecast_picture};
pub use screen::word_screen;

impl crate::effect::Effects {
    /// The report on the effects, as one offline HTML file.
    pub fn page(&self) -> String {
        effect_page(self)
    }
}
