//! Names the cause where a file was pasted from a web page or a chat, or saved as JSON with comments.

use super::{Diagnostic, Location};

pub const NO_BREAK_SPACE: char = '\u{a0}';

/// YAML takes a no-break space for a letter, so one meant as a space changes a key or a value, or
/// makes one string of both. Nobody could see why.
pub fn check_unquoted(text: &str, at: &Location) -> Result<(), Diagnostic> {
    let is_at_edge = text.starts_with(NO_BREAK_SPACE) || text.ends_with(NO_BREAK_SPACE);
    if is_at_edge || text.contains(":\u{a0}") || text.starts_with("-\u{a0}") {
        return Err(no_break_space(&at.advanced_to("\u{a0}")));
    }
    Ok(())
}

/// The likely cause of a syntax error. The parser may notice it only a line or two later.
pub fn cause_of_syntax_error(at: &Location) -> Option<Diagnostic> {
    let mut lines = (at.line().saturating_sub(2).max(1)..=at.line()).rev();
    lines.find_map(|number| {
        let start = at.at(number, 1);
        let line = start.source_line();
        let text = line.trim_start_matches([' ', '\t']);
        if line.starts_with("```") {
            let error = Diagnostic::at(&start, "this is a Markdown code fence, not YAML");
            Some(error.with_help("remove the lines that start with ```"))
        } else if line.starts_with("<<<<<<< ") {
            let error = Diagnostic::at(&start, "this is the start of a merge conflict");
            Some(error.with_help("resolve it"))
        } else if text.starts_with("//") || text.starts_with("/*") {
            let error = Diagnostic::at(&start, "neither YAML nor JSON has such comments");
            Some(error.with_help("remove it, or start it with `#`"))
        } else if text.contains(NO_BREAK_SPACE) && !text.starts_with('#') {
            Some(no_break_space(&start.advanced_to("\u{a0}")))
        } else {
            None
        }
    })
}

fn no_break_space(at: &Location) -> Diagnostic {
    Diagnostic::at(
        at,
        "this is a no-break space (U+00A0), which YAML does not take for a space",
    )
    .with_help("type a plain space, or quote the text if it is meant")
}
