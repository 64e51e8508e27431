//! The tokens file: a line of `NAME ROLE TOKEN` for each.

use std::collections::HashMap;

use super::{Fingerprint, Role, User};

/// Past guessing, if it is random.
const SHORTEST: usize = 20;

pub struct Tokens(HashMap<Fingerprint, User>);

impl Tokens {
    /// An error quotes nothing, since any word could be a token in the wrong column.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        // This reads past a byte order mark, and takes UTF-16 that has one.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err("it is not UTF-8 text".into());
        }
        let mut tokens = HashMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            let wrong = |why: &str| Err(format!("line {number}: {why}"));
            let words = line.split_whitespace();
            let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
            let (name, role, token) = match words[..] {
                [] => continue,
                [name, "viewer", token] => (name.into(), Role::Viewer, token),
                [name, "operator", token] => (name.into(), Role::Operator, token),
                [_, _, _] => return wrong("the second word must be `viewer` or `operator`"),
                _ => return wrong("expected three words: a name, a role and a token"),
            };
            if token.len() < SHORTEST || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return wrong(&format!(
                    "a token has {SHORTEST} ASCII characters or more: make one with `openssl rand -hex 24`"
                ));
            }
            if (tokens.insert(Fingerprint::of(token), User { name, role })).is_some() {
                return wrong("an earlier line has the same token");
            }
        }
        if tokens.is_empty() {
            // That is how all are revoked, so it must not stop a hub.
            tracing::warn!("the tokens file has no token, so nobody can sign in with one");
        }
        Ok(Self(tokens))
    }

    pub fn owner_of(&self, token: Fingerprint) -> Option<User> {
        self.0.get(&token).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef01234";

    #[test]
    fn a_file_is_read_however_it_was_saved() {
        let text = format!("\u{feff}# Who\r\n\r\n  ci\toperator  {TOKEN} # the pipeline\r\n");
        let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            let tokens = Tokens::parse(bytes).unwrap();
            let user = tokens.owner_of(Fingerprint::of(TOKEN)).unwrap();
            assert_eq!((user.name.as_str(), user.role), ("ci", Role::Operator));
            assert_eq!(tokens.owner_of(Fingerprint::of("ci")), None);
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_quotes_no_token() {
        for (line, words) in [
            (format!("ci {TOKEN} operator"), "`viewer` or `operator`"),
            (format!("ci,operator,{TOKEN}"), "three words"),
            ("ci viewer short".into(), "20 ASCII characters"),
            (format!("ci operator {TOKEN}"), "the same token"),
        ] {
            let text = format!("first viewer {TOKEN}\n{line}");
            let error = Tokens::parse(text.as_bytes()).err().unwrap();
            assert!(
                error.starts_with("line 2: ") && error.contains(words),
                "{error}"
            );
            assert!(!error.contains(TOKEN));
        }
    }
}
