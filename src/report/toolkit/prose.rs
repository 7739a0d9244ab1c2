//! Running text, escaped, in which `backticks` mark code.

use askama::Template;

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
