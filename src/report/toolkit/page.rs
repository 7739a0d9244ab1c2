//! A page, its sections, and the text and tables in them.

use askama::Template;

use super::prose::Prose;
use super::{Figure, IN_MEMORY, TextTable};

/// A page with this many titled sections gets a list of contents.
const SECTIONS_FOR_CONTENTS: usize = 4;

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

#[derive(Debug, Clone)]
enum PageBlock {
    Heading(String),
    Paragraph(Prose),
    List(Vec<Prose>),
    Callout(Tone, Prose, Vec<Prose>),
    Facts(Vec<(String, String)>),
    Findings(Vec<(Tone, String, Prose)>),
    Table(TextTable),
    Figure(Figure),
}

/// A titled part of a page. In its running text, `backticks` mark code.
#[derive(Debug, Clone)]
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
        if text.is_empty() { self } else { self.push(PageBlock::Paragraph(Prose::new(text))) }
    }

    /// Adds a bulleted list.
    pub fn list(&mut self, items: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.push(PageBlock::List(items.into_iter().map(Prose::new).collect()))
    }

    /// Adds a box with a headline and paragraphs.
    pub fn callout(
        &mut self,
        tone: Tone,
        headline: impl Into<String>,
        paragraphs: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.push(PageBlock::Callout(tone, Prose::new(headline), paragraphs.into_iter().map(Prose::new).collect()))
    }

    /// Adds a row of large figures, each as (label, value).
    pub fn facts(&mut self, facts: impl IntoIterator<Item = (impl Into<String>, String)>) -> &mut Self {
        self.push(PageBlock::Facts(facts.into_iter().map(|(label, value)| (label.into(), value)).collect()))
    }

    /// Adds a checklist, each line as (tone, name, what was found).
    pub fn findings(&mut self, findings: impl IntoIterator<Item = (Tone, String, String)>) -> &mut Self {
        let findings = findings.into_iter().map(|(tone, name, text)| (tone, name, Prose::new(text)));
        self.push(PageBlock::Findings(findings.collect()))
    }

    /// Adds a table, unless it has no rows.
    pub fn table(&mut self, table: TextTable) -> &mut Self {
        if table.rows.is_empty() { self } else { self.push(PageBlock::Table(table)) }
    }

    /// Adds a figure, unless it has no charts.
    pub fn figure(&mut self, figure: Figure) -> &mut Self {
        if figure.is_empty() { self } else { self.push(PageBlock::Figure(figure)) }
    }
}

/// One offline HTML file.
#[derive(Debug, Clone, Template)]
#[template(path = "page.html")]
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

    /// Adds an empty section, to be filled. It has no heading if the title is empty.
    pub fn section(&mut self, title: impl Into<String>) -> &mut Section {
        self.sections.push_mut(Section { title: title.into(), blocks: Vec::new() })
    }

    /// The whole file.
    pub fn render(&self) -> String {
        Template::render(self).expect(IN_MEMORY)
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
        let names = vec![name.to_owned()];
        let map = HeatMap {
            title: name.into(),
            rows: names.clone(),
            columns: names,
            values: vec![vec![f64::NAN]],
            limit: 1.0,
        };
        let mut page = Page::new(name, name);
        page.section(name)
            .heading(name)
            .paragraph(format!("`{name}` {name}"))
            .list([name])
            .callout(Tone::Note, name, [name])
            .facts([(name, name.into())])
            .findings([(Tone::Fail, name.into(), name.into())])
            .table(TextTable::of([name], [vec![name.into()]]))
            .figure(Figure::new(name, name).with(plot).with(forest).with(map));
        let html = page.render();
        assert!(html.contains("<code>&#60;i&#62;&#38;&#34;x</code>"));
        assert!(!html.contains("<i>") && !html.contains("NaN"));
    }
}
