//! Trims what a shell pattern matches from one end of a string.

use regex::Regex;

use crate::repo::expression::Work;
use crate::repo::yaml::Diagnostic;

/// What compiling a pattern counts as, as it does in an expression.
const PATTERN_COST: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

/// Whether a form's sign is single or doubled.
#[derive(Clone, Copy)]
pub enum Extent {
    Least,
    Most,
}

pub fn trim(
    value: &str,
    pattern: &str,
    end: End,
    extent: Extent,
    work: &mut Work,
) -> Result<String, Diagnostic> {
    work.spend_on_cluster(PATTERN_COST + value.len().saturating_mul(pattern.len()))?;
    let mut atoms = atoms(pattern, extent);
    // A regular expression knows its shortest and longest match only from the front.
    let oriented = |text: &str| match end {
        End::Front => text.to_owned(),
        End::Back => text.chars().rev().collect(),
    };
    if end == End::Back {
        atoms.reverse();
    }
    let regex = Regex::new(&format!("(?s)^{}", atoms.concat()))
        .map_err(|_| Diagnostic::new("the pattern in this `${` is not valid"))?;
    Ok(oriented(&regex.replace(&oriented(value), "")))
}

/// The regular expression of each part of the pattern.
fn atoms(pattern: &str, extent: Extent) -> Vec<String> {
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let mut atoms = Vec::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        atoms.push(match (character, extent) {
            ('*', Extent::Least) => ".*?".into(),
            ('*', Extent::Most) => ".*".into(),
            ('?', _) => ".".into(),
            ('\\', _) => literal(rest.next().unwrap_or('\\')),
            ('[', _) if let Some((class, after)) = rest.as_str().split_once(']') => {
                rest = after.chars();
                let members = class.chars().map(|member| match member {
                    '-' | '^' => member.into(),
                    _ => literal(member),
                });
                format!("[{}]", members.collect::<String>())
            }
            _ => literal(character),
        });
    }
    atoms
}
