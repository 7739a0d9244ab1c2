//! A table of numbers whose cells are shaded by value.

use askama::Template;

use super::{Colour, IN_MEMORY, format};

/// Positive cells are vermilion and negative ones blue. Each shows its number, so colour is never the only cue.
#[derive(Debug, Clone, Template)]
#[template(path = "heat_map.html")]
pub struct HeatMap {
    pub(super) title: String,
    rows: Vec<String>,
    columns: Vec<String>,
    values: Vec<Vec<f64>>,
    limit: f64,
    decimals: usize,
}

impl HeatMap {
    /// `values[row][column]`, with NaN for an empty cell. A value of ±`limit` or beyond has the full colour.
    pub fn new(rows: Vec<String>, columns: Vec<String>, values: Vec<Vec<f64>>, limit: f64, decimals: usize) -> Self {
        Self { title: String::new(), rows, columns, values, limit, decimals }
    }

    /// Names the chart among the others of its figure.
    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    pub(super) fn html(&self) -> String {
        self.render().expect(IN_MEMORY)
    }

    fn shade(&self, value: &f64) -> String {
        let [red, green, blue] = Colour::Nth(usize::from(*value > 0.0)).rgb();
        format!("rgba({red},{green},{blue},{:.2})", 0.7 * (value.abs() / self.limit).min(1.0))
    }

    fn text(&self, value: &f64) -> String {
        format::fixed(*value, self.decimals)
    }
}
