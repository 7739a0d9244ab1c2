//! Plots as one SVG file, for a slide or a paper.

use askama::Template;

use super::palette::{Key, Legend};
use super::plot::NARROW;
use super::{Plot, format};

const COLUMNS: usize = 2;
const MARGIN: usize = 16;
const LINE: usize = 22;
const COLUMN_WIDTH: usize = NARROW.0 as usize + MARGIN;

struct Placed<T> {
    x: usize,
    y: usize,
    item: T,
}

#[derive(Template)]
#[template(path = "sheet.svg")]
struct Sheet<'a> {
    height: usize,
    reading: &'a str,
    keys: Vec<Placed<Key>>,
    /// Where the plots begin, below the legend.
    top: usize,
    headings: Vec<Placed<String>>,
    plots: Vec<Placed<(String, String)>>,
}

/// Titled groups of plots, under one line on how to read them and one legend.
pub fn sheet(reading: &str, groups: &[(String, Vec<Plot>)]) -> String {
    let (mut legend, mut headings, mut plots, mut y) = (Legend::default(), Vec::new(), Vec::new(), 0);
    let left = |column: usize| MARGIN + column % COLUMNS * COLUMN_WIDTH;
    for (heading, group) in groups {
        y += 2 * LINE;
        headings.push(Placed { x: MARGIN, y: y - LINE / 2, item: format::shorten(heading, 90) });
        for row in group.chunks(COLUMNS) {
            for (column, plot) in row.iter().enumerate() {
                let item = (format::shorten(&plot.title, 54), plot.svg(NARROW, &mut legend));
                plots.push(Placed { x: left(column), y: y + LINE, item });
            }
            y += LINE + NARROW.1 as usize + MARGIN / 2;
        }
    }
    let top = LINE * (2 + legend.keys.len().div_ceil(COLUMNS));
    let keys = legend.keys.into_iter().enumerate();
    let keys = keys.map(|(index, item)| Placed { x: left(index), y: LINE * (2 + index / COLUMNS), item }).collect();
    Sheet { height: top + y + MARGIN, reading, keys, top, headings, plots }.to_string()
}
