//! Characters that do not show, so that a value looks right and matches nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::{Code, Problem};
use crate::model::code::Severity;
use crate::model::karpenter::{FieldPath, Step};
use crate::repo::render::Manifest;
use crate::repo::yaml::{Shape, View};

/// Format and control characters, and blanks other than ASCII's. U+2800 is the blank of Braille.
static INVISIBLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Z}\u{2800}]--[ \t\r\n]]").ok()
});

pub fn check(manifest: &Manifest) -> Vec<Problem> {
    let found = search(manifest.view()).into_iter();
    found.map(Found::into_problem).collect()
}

/// The first invisible character of a key or a value.
struct Found {
    /// From the field up to the root.
    steps: Vec<Step>,
    in_key: bool,
    character: char,
    line: usize,
    column: usize,
}

fn search(value: View<'_>) -> Vec<Found> {
    let below = |step: Step, mut found: Found| {
        found.steps.push(step);
        found
    };
    let mut all = Vec::new();
    if let Shape::String(text) = value.shape() {
        all.extend(Found::in_text(text, false));
    }
    for (index, item) in value.items().enumerate() {
        let found = search(item).into_iter();
        all.extend(found.map(|found| below(Step::Index(index), found)));
    }
    for (key, child) in value.fields() {
        let found = Found::in_text(key, true).into_iter().chain(search(child));
        all.extend(found.map(|found| below(Step::Key(key.into()), found)));
    }
    all
}

impl Found {
    fn in_text(text: &str, in_key: bool) -> Option<Self> {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
            return None;
        }
        let invisible = INVISIBLE.as_ref()?;
        text.lines().zip(1..).find_map(|(content, line)| {
            let is_ascii = invisible.split(content).all(|visible| visible.is_ascii());
            let (offset, character) = invisible
                .find_iter(content)
                .filter_map(|found| Some((found.start(), found.as_str().chars().next()?)))
                .find(|(_, character)| is_ascii || !is_typographic(*character))?;
            Some(Self {
                steps: Vec::new(),
                in_key,
                character,
                line,
                column: content[..offset].chars().count() + 1,
            })
        })
    }

    fn into_problem(self) -> Problem {
        let path: FieldPath = self.steps.into_iter().rev().collect();
        let (code_point, line, column) = (u32::from(self.character), self.line, self.column);
        let place = match (self.in_key, line) {
            (true, _) => format!("character {column} of its key"),
            (false, 1) => format!("character {column}"),
            (false, _) => format!("character {column} of its line {line}"),
        };
        let message =
            format!("`{path}` has the invisible character U+{code_point:04X}, as {place}");
        // Nothing is matched against free text, where the character may be harmless.
        let free_text = [
            "spec.userData",
            "metadata.annotations.*",
            "spec.template.metadata.annotations.*",
        ];
        let is_free_text = !self.in_key && free_text.iter().any(|pattern| path.matches(pattern));
        // In a tag that the class sets, another kind of space still reads as one.
        let is_tag_space =
            !self.in_key && path.matches("spec.tags.*") && self.character.is_whitespace();
        let problem = Code::InvisibleCharacter.at(path, message);
        let problem = problem.with_help("type it again; such characters come with copied text");
        match is_free_text || is_tag_space {
            true => problem.with_severity(Severity::Warning),
            false => problem,
        }
    }
}

/// What emoji and some scripts need: joiners, direction marks, variation selectors, tag characters,
/// and the no-break and ideographic spaces.
fn is_typographic(character: char) -> bool {
    matches!(
        character,
        '\u{a0}' | '\u{200c}'..='\u{200f}' | '\u{202f}' | '\u{3000}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0020}'..='\u{e01ef}'
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::decide::plan::fixtures::{class, with};

    fn problems(pointer: &str, value: impl Into<Value>) -> Vec<Problem> {
        check(&Manifest::from_json(with(class("a"), pointer, value)))
    }

    #[test]
    fn each_kind_of_invisible_character_is_an_error_with_its_code_point_and_place() {
        let kinds = "\u{200b}\u{200c}\u{200d}\u{200e}\u{202e}\u{2060}\u{feff}\u{ad}\u{a0}\u{2009}\
                     \u{3164}\u{fe0f}\u{2800}\u{e0041}\u{1b}";
        for character in kinds.chars() {
            let alias = format!("al2023@{character}v20260101");
            let found = problems("/spec/amiSelectorTerms", json!([{"alias": alias}]));
            let found: Vec<_> = found.iter().map(|it| (it.severity, &it.message)).collect();
            let expected = format!(
                "`spec.amiSelectorTerms[0].alias` has the invisible character U+{:04X}, as character 8",
                u32::from(character)
            );
            assert_eq!(found, [(Severity::Error, &expected)]);
        }
        let in_key = problems("/spec/tags/team\u{200b}", "web");
        assert!(in_key[0].message.ends_with("character 5 of its key"));
    }

    #[test]
    fn other_scripts_and_emoji_keep_what_they_need_and_no_more() {
        for text in [
            "Zürich",
            "a\tb",
            "開発\u{3000}環境",
            "می\u{200c}شود",
            "👩\u{200d}💻",
        ] {
            assert_eq!(problems("/spec/tags/team", text), [], "{text}");
        }
        assert_eq!(problems("/spec/tags/team", "Zürich\u{200b}").len(), 1);
    }

    #[test]
    fn in_a_tag_that_the_class_sets_only_a_space_is_a_warning() {
        let severity = |text: &str| problems("/spec/tags/owner", text)[0].severity;
        assert_eq!(severity("Jane\u{a0}Doe"), Severity::Warning);
        assert_eq!(severity("Jane\u{200b}Doe"), Severity::Error);
    }

    #[test]
    fn in_free_text_it_is_a_warning_that_quotes_nothing() {
        for pointer in ["/spec/userData", "/metadata/annotations/note"] {
            let found = problems(pointer, "#!/bin/sh\njoin\u{a0}s3cret\n");
            assert_eq!(found[0].severity, Severity::Warning);
            assert!(
                found[0]
                    .message
                    .ends_with("U+00A0, as character 5 of its line 2")
            );
        }
    }
}
