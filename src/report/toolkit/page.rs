//! A page, its sections, and the text and tables in them.

use askama::Template;

use super::{Figure, IN_MEMORY};

/// A page with this many titled sections gets a list of contents.
const SECTIONS_FOR_CONTENTS: usize = 4;

/// Running text, escaped, in which `backticks` mark code.
#[derive(Debug, Clone, Template)]
#[template(
    ext = "html",
    source = "{% for piece in pieces %}{% if loop.index % 2 == 0 %}<code>{{ piece }}</code>\
              {% else %}{{ piece }}{% endif %}{% endfor %}"
)]
pub(super) struct Prose {
    pieces: Vec<String>,
}

impl Prose {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let is_paired = text.matches('`').count().is_multiple_of(2);
        Self { pieces: if is_paired { text.split('`').map(String::from).collect() } else { vec![text] } }
    }
}

/// How a callout should strike the reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// Neither good nor bad.
    Note,
    /// All is well.
    Pass,
    /// Take care.
    Warn,
    /// Do not rely on this.
    Fail,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Note => "info",
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

/// A table of text. Columns of numbers are aligned right.
#[derive(Debug, Clone)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(header, [])
    }

    pub fn of(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: rows.into_iter().collect() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
    }

    /// The class of each column's cells.
    fn classes(&self) -> Vec<&'static str> {
        let is_number = |cell: &String| cell.chars().next().is_none_or(|first| "0123456789+-–<>∞(".contains(first));
        let holds_numbers = |column| self.rows.iter().filter_map(|cells| cells.get(column)).all(is_number);
        (0..self.header.len())
            .map(|column| if column > 0 && holds_numbers(column) { "number" } else { "text" })
            .collect()
    }
}

#[derive(Debug, Clone)]
enum Block {
    Heading(String),
    Paragraph(Prose),
    List(Vec<Prose>),
    Callout(Tone, Prose, Vec<Prose>),
    Facts(Vec<(String, String)>),
    Findings(Vec<(Tone, String, Prose)>),
    Table(Table),
    Figure(Figure),
}

/// A titled part of a page. In its running text, `backticks` mark code.
#[derive(Debug, Clone)]
pub struct Section {
    title: String,
    blocks: Vec<Block>,
}

impl Section {
    /// An empty section. It has no heading if the title is empty.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new() }
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.blocks.push(block);
        self
    }

    /// Adds a subheading.
    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Heading(text.into()))
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Paragraph(Prose::new(text)))
    }

    /// Adds a bulleted list.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.push(Block::List(items.into_iter().map(Prose::new).collect()))
    }

    /// Adds a box with a headline and paragraphs.
    pub fn callout(
        &mut self,
        tone: Tone,
        headline: impl Into<String>,
        paragraphs: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.push(Block::Callout(tone, Prose::new(headline), paragraphs.into_iter().map(Prose::new).collect()))
    }

    /// Adds a row of large figures, each as (label, value).
    pub fn facts(&mut self, facts: impl IntoIterator<Item = (impl Into<String>, String)>) -> &mut Self {
        self.push(Block::Facts(facts.into_iter().map(|(label, value)| (label.into(), value)).collect()))
    }

    /// Adds a checklist, each line as (tone, name, what was found).
    pub fn findings(&mut self, findings: impl IntoIterator<Item = (Tone, String, String)>) -> &mut Self {
        self.push(Block::Findings(
            findings.into_iter().map(|(tone, name, text)| (tone, name, Prose::new(text))).collect(),
        ))
    }

    /// Adds a table.
    pub fn table(&mut self, table: Table) -> &mut Self {
        self.push(Block::Table(table))
    }

    /// Adds a figure, unless it has no charts.
    pub fn figure(&mut self, figure: Figure) -> &mut Self {
        if figure.is_empty() { self } else { self.push(Block::Figure(figure)) }
    }
}

/// One offline HTML file.
#[derive(Debug, Clone)]
pub struct Page {
    title: String,
    subtitle: String,
    sections: Vec<Section>,
}

impl Page {
    /// A page with no sections.
    pub fn new(title: impl Into<String>, subtitle: impl Into<String>) -> Self {
        Self { title: title.into(), subtitle: subtitle.into(), sections: Vec::new() }
    }

    /// Adds an empty section, to be filled.
    pub fn section(&mut self, title: impl Into<String>) -> &mut Section {
        self.push(Section::new(title))
    }

    /// Adds a section.
    pub fn push(&mut self, section: Section) -> &mut Section {
        self.sections.push_mut(section)
    }

    /// The whole file.
    pub fn render(&self) -> String {
        let has_contents = self.sections.len() >= SECTIONS_FOR_CONTENTS;
        View { page: self, has_contents, version: env!("CARGO_PKG_VERSION") }.render().expect(IN_MEMORY)
    }
}

#[derive(Template)]
#[template(path = "page.html")]
struct View<'a> {
    page: &'a Page,
    has_contents: bool,
    version: &'a str,
}

#[cfg(test)]
mod tests {
    use super::super::{Axis, Forest, HeatMap, Mark, Plot, Series};
    use super::*;

    #[test]
    fn the_users_text_stays_text_everywhere() {
        let name = "<i>&\"x";
        let mut plot = Plot::new(Axis::new(name), Axis::new(name)).titled(name);
        plot.add(Series::line(name, [(0.0, 1.0), (1.0, f64::NAN), (2.0, 3.0)]));
        let mut forest = Forest::new(Axis::new(name)).titled(name);
        forest.heading(name).row(name, [Mark::interval(name, f64::NAN, 0.0, f64::INFINITY)], name);
        let map = HeatMap::new(vec![name.into()], vec![name.into()], vec![vec![f64::NAN]], 1.0, 2);
        let mut table = Table::new([name]);
        table.row([name]);
        let mut page = Page::new(name, name);
        page.section(name)
            .heading(name)
            .paragraph(format!("`{name}` {name}"))
            .list([name])
            .callout(Tone::Note, name, [name])
            .facts([(name, name.into())])
            .findings([(Tone::Fail, name.into(), name.into())])
            .table(table)
            .figure(Figure::new(name, name).with(plot).with(forest).with(map));
        let html = page.render();
        assert!(html.contains("<code>&#60;i&#62;&#38;&#34;x</code>"));
        assert!(!html.contains("<i>") && !html.contains("NaN"));
    }
}
