//! A page and its sections. A section also displays as text for the terminal.

use std::fmt;

use askama::Template;
use itertools::Itertools;

use super::format::prose;
use super::{Figure, TextTable};
use crate::factor::checks::Status;

/// A page with this many titled sections gets a list of contents.
const SECTIONS_FOR_CONTENTS: usize = 4;

enum PageBlock {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Callout(Status, String, Vec<String>),
    Facts(Vec<(String, String)>),
    Findings(Vec<(Status, &'static str, String)>),
    Table(TextTable),
    Figure(Figure),
}

/// A titled part of a page. In its running text, `backticks` mark code.
#[derive(Default)]
pub struct Section {
    title: String,
    blocks: Vec<PageBlock>,
}

impl Section {
    fn push(&mut self, block: PageBlock) -> &mut Self {
        self.blocks.push(block);
        self
    }

    /// Adds a subheading.
    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(PageBlock::Heading(text.into()))
    }

    /// Adds a paragraph, unless it is empty.
    pub fn paragraph(&mut self, text: impl Into<String>) -> &mut Self {
        let text = text.into();
        if text.is_empty() { self } else { self.push(PageBlock::Paragraph(text)) }
    }

    /// Adds a bulleted list, unless it is empty.
    pub fn list(&mut self, items: &[String]) -> &mut Self {
        if items.is_empty() { self } else { self.push(PageBlock::List(items.into())) }
    }

    /// Adds a box with a headline and paragraphs.
    pub fn callout(&mut self, status: Status, headline: &str, paragraphs: &[String]) -> &mut Self {
        self.push(PageBlock::Callout(status, headline.into(), paragraphs.into()))
    }

    /// Adds a row of large figures, each as (label, value).
    pub fn facts(&mut self, facts: Vec<(String, String)>) -> &mut Self {
        self.push(PageBlock::Facts(facts))
    }

    /// Adds a checklist, each line as (status, name, what was found).
    pub fn findings(&mut self, findings: Vec<(Status, &'static str, String)>) -> &mut Self {
        self.push(PageBlock::Findings(findings))
    }

    /// Adds a table, unless it has no rows.
    pub fn table(&mut self, table: TextTable) -> &mut Self {
        if table.rows.is_empty() { self } else { self.push(PageBlock::Table(table)) }
    }

    /// Adds a figure, unless it has no panels.
    pub fn figure(&mut self, figure: Figure) -> &mut Self {
        if figure.panels.is_empty() { self } else { self.push(PageBlock::Figure(figure)) }
    }
}

/// The text and tables, with blank lines between them.
impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bullets = |items: &[String]| items.iter().map(|item| format!("\n- {item}")).join("");
        let parts = self.blocks.iter().filter_map(|block| match block {
            PageBlock::Heading(text) => Some(format!("== {text}")),
            PageBlock::Paragraph(text) => Some(text.clone()),
            PageBlock::List(items) => Some(bullets(items).trim_start().into()),
            PageBlock::Callout(_, headline, items) => Some(format!("{headline}.{}", bullets(items))),
            PageBlock::Table(table) => Some(table.to_string()),
            PageBlock::Facts(_) | PageBlock::Findings(_) | PageBlock::Figure(_) => None,
        });
        write!(f, "{}", parts.format("\n\n"))
    }
}

/// It displays as one offline HTML file.
#[derive(Template)]
#[template(path = "page.html")]
pub struct Page {
    title: &'static str,
    subtitle: String,
    sections: Vec<Section>,
}

impl Page {
    /// A page with no sections.
    pub fn new(title: &'static str, subtitle: String) -> Self {
        Self { title, subtitle, sections: Vec::new() }
    }

    /// Adds an empty section, to be filled. It has no heading if the title is empty.
    pub fn section(&mut self, title: &str) -> &mut Section {
        self.sections.push_mut(Section { title: title.into(), blocks: Vec::new() })
    }
}

fn class(status: &Status) -> &'static str {
    match status {
        Status::Note => "info",
        Status::Pass => "pass",
        Status::Warn => "warn",
        Status::Fail => "fail",
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Axis, Forest, HeatMap, Mark, Plot, Trace};
    use super::*;

    #[test]
    fn the_users_text_stays_text_everywhere() {
        let name = "<i>&\"x";
        let mut plot = Plot::new(Axis::new(name), Axis::new(name)).titled(name);
        plot.add(Trace::line(name, [(0.0, 1.0), (1.0, f64::NAN), (2.0, 3.0)]));
        let mut forest = Forest::new(Axis::new(name)).titled(name);
        forest.heading(name);
        forest.row(name, [Mark::interval(name, f64::NAN, 0.0, f64::INFINITY)], name);
        let (names, values) = (vec![name.to_owned()], vec![vec![f64::NAN]]);
        let map = HeatMap { title: name.into(), rows: names.clone(), columns: names.clone(), values, limit: 1.0 };
        let mut page = Page::new(name, name.into());
        page.section(name)
            .heading(name)
            .paragraph(format!("`{name}` {name}"))
            .list(&names)
            .callout(Status::Note, name, &names)
            .facts(vec![(name.into(), name.into())])
            .findings(vec![(Status::Fail, name, name.into())])
            .table(TextTable::new([name], [[name.into()]]))
            .figure(Figure::new(name, name, [plot]).and(forest).and(map));
        let html = page.to_string();
        assert!(html.contains("<code>&#60;i&#62;&#38;&#34;x</code>"));
        assert!(!html.contains("<i>") && !html.contains("NaN"));
    }
}
