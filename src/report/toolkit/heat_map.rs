//! A table of numbers whose cells are shaded by value.

use askama::Template;

use super::{Colour, Graphic, Legend, Subplot, format};

/// Positive cells are vermilion and negative ones blue. Each shows its number, so colour is never the only cue.
#[derive(Template)]
#[template(path = "heat_map.html")]
pub struct HeatMap {
    pub title: String,
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// By row and column, with NaN for an empty cell.
    pub values: Vec<Vec<f64>>,
    /// A value of this size or more has the full colour.
    pub limit: f64,
}

impl HeatMap {
    fn shade(&self, value: &f64) -> String {
        let [red, green, blue] = Colour::Nth(usize::from(*value > 0.0)).rgb();
        format!("rgba({red},{green},{blue},{:.2})", 0.7 * (value.abs() / self.limit).min(1.0))
    }
}

impl Graphic for HeatMap {
    fn draw(&self, _: usize, _: &mut Legend) -> Subplot {
        Subplot { title: self.title.clone(), class: "full", html: self.to_string() }
    }
}
