//! Finds typed text within a name, ignoring case. A page can try it on every node of a fleet.

pub struct SearchTerm(String);

impl SearchTerm {
    pub fn new(typed: &str) -> Self {
        Self(fold_case(typed))
    }

    pub fn is_in(&self, text: &str) -> bool {
        let term = self.0.as_bytes();
        let Some(first) = term.first().filter(|_| text.is_ascii()) else {
            return fold_case(text).contains(&self.0);
        };
        // The first byte rules out nearly every position, and is much quicker to compare.
        (text.as_bytes().windows(term.len()))
            .any(|part| part[0].to_ascii_lowercase() == *first && part.eq_ignore_ascii_case(term))
    }
}

/// `to_lowercase` writes a word's final sigma as `ς`, but a term can end in the middle of a word.
fn fold_case(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_found_at_any_position_ignoring_case() {
        for (text, typed, expected) in [
            ("Prod-EU-1", "ROD-e", true),
            ("Prod-EU-1", "u-1", true),
            ("Prod-EU-1", "", true),
            ("Prod-EU-1", "prods", false),
            ("Prod-EU-1", "prod-eu-12", false),
            ("Prod-EU-1", "ö", false),
            ("Zürich", "ZÜR", true),
            ("Zürich", "zur", false),
            ("İZMİR", "i", true),
            ("ΟΔΟΣΤΡΩΜΑ", "ΟΔΟΣ", true),
        ] {
            assert_eq!(SearchTerm::new(typed).is_in(text), expected, "{typed}");
        }
    }
}
