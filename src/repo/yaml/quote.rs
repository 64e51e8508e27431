//! A line of a file, fit to be shown in an error. Errors reach CI logs, and `userData` often holds
//! secrets, so its text is masked, column for column. Expressions stay, since the fault is in one.

use std::borrow::Cow;

use super::Location;

const KEY: &str = "userData";

impl Location {
    pub fn quoted_line(&self) -> Cow<'_, str> {
        let line = self.source_line();
        let after_key = line.find(KEY).map(|at| at + KEY.len());
        let indent = self.is_in_user_data().then(|| indent(line));
        match indent.or(after_key) {
            Some(start) => (line[..start].to_owned() + &mask(&line[start..])).into(),
            None => line.into(),
        }
    }

    /// Goes by indentation, since the file may not parse. A line that has lost its indentation
    /// counts too, unless it reads as the next key.
    fn is_in_user_data(&self) -> bool {
        let line = self.source_line();
        let first_word = line.split_whitespace().next().unwrap_or_default();
        let is_key = first_word.ends_with(':') || first_word == "-";
        let mut least = if is_key { indent(line) } else { usize::MAX };
        let above = (1..self.line()).rev().map(|number| self.at(number, 1));
        for above in above {
            let above = above.source_line();
            if above.trim().is_empty() || indent(above) >= least {
                continue;
            }
            if above.trim_start_matches([' ', '"', '\'']).starts_with(KEY) {
                return true;
            }
            least = indent(above);
        }
        false
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn mask(text: &str) -> String {
    let dots = |text: &str| text.replace(|c: char| !c.is_whitespace() && c != ':', "·");
    let mut parts = text.split("${{");
    let first = dots(parts.next().unwrap_or_default());
    parts.fold(first, |masked, part| match part.split_once("}}") {
        Some((expression, rest)) => format!("{masked}${{{{{expression}}}}}{}", dots(rest)),
        None => format!("{masked}${{{{{}", dots(part)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_data_is_masked_and_nothing_else_is() {
        let text = "spec:\n  userData: |\n    #!/bin/sh\n\n    join --token=abc ${{ values.x }} z\n      token: abc\n\
                    oops abc\n  role: node\n  tags: {userData: abc}\n";
        let start = Location::start_of("f", text.into(), None, &Default::default());
        let quoted = |line| start.at(line, 1).quoted_line().into_owned();
        assert_eq!(quoted(5), "    ···· ··········· ${{ values.x }} ·");
        assert_eq!(quoted(6), "      ·····: ···");
        assert_eq!(quoted(7), "···· ···");
        assert_eq!(quoted(8), "  role: node");
        assert_eq!(quoted(9), "  tags: {userData: ····");
    }
}
