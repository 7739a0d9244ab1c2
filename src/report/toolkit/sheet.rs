//! Plots as one SVG file, for a slide or a paper.

use askama::Template;

use super::palette::{Key, Legend};
use super::plot::NARROW;
use super::{Plot, format};

const COLUMNS: usize = 2;
const MARGIN: usize = 16;
const LINE: usize = 22;
const COLUMN_WIDTH: usize = NARROW.0 as usize + MARGIN;

/// Each key, heading and plot comes after its x and y.
#[derive(Template)]
#[template(path = "sheet.svg")]
struct Sheet<'a> {
    height: usize,
    reading: &'a str,
    keys: Vec<(usize, usize, Key)>,
    /// Where the plots begin, below the legend.
    top: usize,
    headings: Vec<(usize, usize, String)>,
    /// A title and its SVG.
    plots: Vec<(usize, usize, String, String)>,
}

/// Titled groups of plots, under one line on how to read them and one legend.
pub fn sheet(reading: &str, groups: &[(String, Vec<Plot>)]) -> String {
    let (mut legend, mut headings, mut plots, mut y) = (Legend::default(), Vec::new(), Vec::new(), 0);
    let left = |column: usize| MARGIN + column % COLUMNS * COLUMN_WIDTH;
    for (heading, group) in groups {
        y += 2 * LINE;
        headings.push((MARGIN, y - LINE / 2, format::shorten(heading, 90)));
        for row in group.chunks(COLUMNS) {
            for (column, plot) in row.iter().enumerate() {
                plots.push((left(column), y + LINE, format::shorten(&plot.title, 54), plot.svg(NARROW, &mut legend)));
            }
            y += LINE + NARROW.1 as usize + MARGIN / 2;
        }
    }
    let top = LINE * (2 + legend.keys.len().div_ceil(COLUMNS));
    let keys = legend.keys.into_iter().enumerate();
    let keys = keys.map(|(index, key)| (left(index), LINE * (2 + index / COLUMNS), key)).collect();
    Sheet { height: top + y + MARGIN, reading, keys, top, headings, plots }.to_string()
}
