//! A secret in the config file: the value itself, `{file: PATH}` or `{env: NAME}`.

use std::path::Path;

use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::io::text_file;
use crate::repo::yaml::{self, Diagnostic, Node};

const MAX_KEY: usize = 20;

/// Where secrets are looked up.
pub struct Secrets<'a> {
    /// What a relative path starts from: the config file's folder.
    pub folder: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    file: Option<String>,
    env: Option<String>,
}

impl Secrets<'_> {
    /// A token, as an `Authorization` header.
    pub fn bearer(&self, node: &Node) -> Result<HeaderValue, Diagnostic> {
        let value = format!("Bearer {}", self.read(node)?.expose_secret());
        HeaderValue::try_from(value).map_err(|_| node.error("a token must fit on one line"))
    }

    /// An error names the place alone: what stands there as a name may be the secret, misplaced.
    pub fn read(&self, node: &Node) -> Result<SecretString, Diagnostic> {
        let malformed = || node.error("expected a string, `{file: PATH}` or `{env: NAME}`");
        let value = match node.as_str() {
            Some(value) => value.to_owned(),
            None if node.as_map().is_none() => return Err(malformed()),
            None => match yaml::from_node(node).map_err(unquoted)? {
                Reference {
                    file: Some(file),
                    env: None,
                } => text_file::read(&self.folder.join(file))
                    .map_err(|error| node.error(format!("cannot read this file: {error}")))?,
                Reference {
                    file: None,
                    env: Some(name),
                } => {
                    (self.variable)(&name).ok_or_else(|| node.error("this variable is not set"))?
                }
                _ => return Err(malformed()),
            },
        };
        match value.trim() {
            "" => Err(node.error("this secret is empty")),
            value => Ok(value.into()),
        }
    }
}

/// Takes out of a parser's error whatever it quotes that does not look like a key.
pub fn unquoted(mut fault: Diagnostic) -> Diagnostic {
    let is_key = |text: &str| {
        text.len() <= MAX_KEY && text.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
    };
    for quote in ["`", "\""] {
        let parts = fault.message.split(quote).enumerate();
        let parts = parts.map(|(index, part)| {
            if index % 2 == 0 || is_key(part) {
                part
            } else {
                "…"
            }
        });
        fault.message = parts.collect::<Vec<_>>().join(quote);
    }
    fault
}
