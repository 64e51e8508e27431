//! A page as HTML: part of the dashboard, or a file that stands alone.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Block, Cell, Page, Tone, split_at_code};

/// Colours, type and tables. The dashboard builds on it.
pub const BASE_STYLE: &str = include_str!("base.css");

impl Page {
    pub fn to_markup(&self) -> Markup {
        html! { div .report { @for block in &self.0 { (block.to_markup()) } } }
    }

    /// It loads nothing, and runs nothing.
    pub fn to_html(&self) -> String {
        let policy = "default-src 'none'; style-src 'unsafe-inline'";
        let file = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    title { "Fleetwright report" }
                    style { (PreEscaped(BASE_STYLE)) }
                }
                body { main { h1 { "Fleetwright report" } (self.to_markup()) } }
            }
        };
        file.into_string() + "\n"
    }
}

impl Block {
    fn to_markup(&self) -> Markup {
        html! {
            @match self {
                Self::Heading(text) => h3 { (text) },
                Self::Paragraph(text) => p { (text) },
                Self::Item(words, details) => div .item {
                    @for word in words { (word) " " }
                    @for detail in details { div { (detail) } }
                },
                Self::Table(header, rows) => div .scroll {
                    table {
                        thead { tr { @for name in header { th scope="col" { (name) } } } }
                        tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
                    }
                },
            }
        }
    }
}

impl maud::Render for Cell {
    fn render(&self) -> Markup {
        html! {
            span class=(self.tone.class()) {
                @if self.verbatim { (self.text) } @else { (with_code(&self.text)) }
            }
        }
    }
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Quiet => "quiet",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

/// Shows what a message puts between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in split_at_code(text).into_iter().enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_report_stays_text() {
        let html = Page::of_lines(["<script> `<b>` end".into(), "a ` b".into()]).to_html();
        assert!(
            html.contains("&lt;script&gt; <code>&lt;b&gt;</code> end"),
            "{html}"
        );
        assert!(
            html.contains("a ` b") && !html.contains("<script"),
            "{html}"
        );
    }
}
