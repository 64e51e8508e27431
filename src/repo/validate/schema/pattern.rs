//! Regular expressions as Go reads them.

use regex::Regex;

/// `None` for the little of Go's syntax that has no translation here, such as `\Q…\E`.
pub fn compile(go: &str) -> Option<Regex> {
    Regex::new(&translate(go)).ok()
}

/// Go's `\d`, `\w`, `\s` and `\b` know only ASCII, and its classes neither nest nor have operators.
fn translate(go: &str) -> String {
    let mut out = String::new();
    let mut in_class = false;
    let mut rest = go;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if in_class && rest.starts_with("[:") => rest.find(":]").map_or(1, |end| end + 2),
            // A `]` that comes first does not close the class.
            '[' if !in_class => ["[^]", "[]"]
                .iter()
                .find(|start| rest.starts_with(**start))
                .map_or(1, |start| start.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        out.push_str(match token {
            r"\d" => "[0-9]",
            r"\D" => "[^0-9]",
            r"\w" => "[0-9A-Za-z_]",
            r"\W" => "[^0-9A-Za-z_]",
            r"\s" => r"[\t\n\f\r ]",
            r"\S" => r"[^\t\n\f\r ]",
            r"\b" => r"(?-u:\b)",
            r"\B" => r"(?-u:\B)",
            r"\<" => "<",
            r"\>" => ">",
            "[" if in_class => r"\[",
            "&" => r"\&",
            "~" => r"\~",
            "-" if in_class && (after.starts_with('-') || out.ends_with('-')) => {
                dash_among_dashes(&out)
            }
            other => other,
        });
        in_class = first == '[' || (in_class && first != ']');
        rest = after;
    }
    out
}

/// In `[+--]` the first dash makes a range, and in `[--/]` the second.
fn dash_among_dashes(before: &str) -> &'static str {
    if before.ends_with(['[', '^', '-']) {
        r"\x2D"
    } else {
        "-"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_match_in_go() {
        for (pattern, matching, other) in [
            (r"^\d+$", "42", "٤٢"),
            (r"^[\w.]+$", "a_b.c", "é"),
            (r"^a\sb$", "a b", "a\u{a0}b"),
            (r"^[^\d]$", "٤", "4"),
            (r"\bx", "éx", "ax"),
            (r"^\\d$", r"\d", "1"),
            (r"^[[a]$", "[", "]"),
            (r"^[]a]$", "]", "["),
            (r"^[a&&b]$", "&", "c"),
            (r"^[+--]$", ",", "."),
            (r"^[--/]$", ".", ","),
            (r"^[[:alpha:]]\<$", "a<", "é<"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching), "{pattern} on {matching}");
            assert!(!regex.is_match(other), "{pattern} on {other}");
        }
    }
}
