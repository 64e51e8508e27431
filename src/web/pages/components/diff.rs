//! A field's value before and after, as the lines of a diff.

use maud::{Markup, html};

/// How the reports write a field that is not there.
const ABSENT: &str = "(absent)";

/// `sides` name the two values, where they are not simply before and after.
pub fn field(path: &str, [before, after]: [&str; 2], sides: [&str; 2], notes: &Markup) -> Markup {
    html! {
        div .diff {
            div .row { code { (path) } (notes) }
            @if before != ABSENT || !sides[0].is_empty() { del { small { (sides[0]) } code { (before) } } }
            @if after != ABSENT || !sides[1].is_empty() { ins { small { (sides[1]) } code { (after) } } }
        }
    }
}
