//! The page of `demo`: estimates beside the truth, and then the page of `effect`.

use std::fmt;

use itertools::chain;
use schemars::JsonSchema;
use serde::Serialize;

use super::toolkit::format::{ABSENT, count, fixed};
use super::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, TextTable};
use crate::effect::{Effects, Estimate};

/// What the demo found: several methods' estimates of the treatments' next-step effects, beside the truth.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Demo {
    /// The number of simulated patients.
    pub patients: usize,
    /// The outcome in words, with its unit.
    pub outcome: String,
    /// The methods' names.
    pub methods: Vec<String>,
    /// By treatment.
    pub rows: Vec<DemoRow>,
    /// Each method's mean absolute error, apart from the control; absent if it lacks an estimate.
    pub mean_errors: Vec<Option<f64>>,
    /// All that `effect` found, as in `effects.json`.
    #[serde(skip)]
    pub effects: Effects,
}

/// One treatment in a [`Demo`].
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct DemoRow {
    /// Its name.
    pub treatment: String,
    /// Whether it served as the negative control.
    pub is_control: bool,
    /// By method; absent where a method gives none.
    pub estimates: Vec<Option<Estimate>>,
    /// The true effect.
    pub truth: f64,
}

impl DemoRow {
    fn label(&self) -> String {
        format!("{}{}", self.treatment, if self.is_control { " (control)" } else { "" })
    }
}

impl Demo {
    /// How to read it.
    const STORY: [&str; 4] = [
        "Sicker patients get more treatment, so the crude effects mislead.",
        "Adjusting for the chart's history helps. The substitute confounder is drawn from the same history, and adds little.",
        "Neither sees a fresh change in severity. The control has no effect, so its apparent effect measures that bias.",
        "That corrects the others. With real data, the correction rests on assumptions that cannot all be tested.",
    ];

    /// A row for each treatment, and one for each method's mean error apart from the control.
    fn table(&self) -> TextTable {
        let cell = |estimate: &Option<Estimate>| {
            let Some(Estimate { estimate, upper, .. }) = estimate else { return ABSENT.into() };
            let margin = upper.map_or(String::new(), |upper| format!(" ± {}", fixed(upper - estimate, 1)));
            format!("{:>5}{margin}", fixed(*estimate, 1))
        };
        let rows =
            self.rows.iter().map(|row| chain!([row.label()], row.estimates.iter().map(cell), [fixed(row.truth, 1)]));
        let mut table = TextTable::new(chain!(["treatment"], self.methods.iter().map(String::as_str), ["truth"]), rows);
        let error = |error: &Option<f64>| error.map_or(ABSENT.into(), |error| format!("{:>5}", fixed(error, 1)));
        table.rows.push(chain!(["mean error".into()], self.mean_errors.iter().map(error), [String::new()]).collect());
        table
    }

    fn caption(&self) -> String {
        format!("The effect of each treatment on {}, with 95% intervals", self.outcome)
    }

    fn forest(&self) -> Forest {
        let mut forest = Forest::new(Axis::new(format!("effect on {}", self.outcome)).rule(0.0));
        for row in &self.rows {
            let estimates = row.estimates.iter().enumerate().filter_map(|(index, estimate)| {
                let &Estimate { estimate, lower, upper, .. } = estimate.as_ref()?;
                Some(Mark::interval(&self.methods[index], estimate, lower?, upper?).colour(Colour::Nth(index)))
            });
            forest.row(row.label(), estimates.chain([Mark::point("truth", row.truth).colour(Colour::Black)]), "");
        }
        forest
    }

    /// The demo's report, as one offline HTML file.
    pub fn page(&self) -> String {
        let mut page = Page::new("deconf demo", format!("{} simulated ICU patients", count(self.patients)));
        let reading = "Lines are 95% intervals. Where one misses the truth, hidden confounding is left.";
        page.section("Each estimate beside the truth")
            .paragraph(self.caption() + ".")
            .table(self.table())
            .figure(Figure::new("From the crude estimate to the truth", reading, [self.forest()]))
            .paragraph(Self::STORY.join(" "))
            .paragraph(
                "The rest of this page is what `deconf effect` reports. The model's checks are in `model/report.html`.",
            );
        self.effects.add_sections(&mut page);
        page.to_string()
    }
}

/// Each estimate beside the truth.
impl fmt::Display for Demo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} simulated ICU patients, whose severity is hidden from the models.", self.patients)?;
        write!(f, "{}:\n\n{}\n\n{}", self.caption(), self.table(), Self::STORY.join("\n"))
    }
}
