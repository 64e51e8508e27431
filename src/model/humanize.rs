//! Small helpers for sentences that people read.

use sha2::{Digest, Sha256};

use crate::model::karpenter::Quantity;

/// `1 node`, `1,240 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", thousands(number))
}

/// `1,240`.
pub fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// `a, b and c`, or past `most` items `a, b and 7 more`.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > most + 1 {
        let more = items.split_off(most).len();
        items.push(format!("{} more", thousands(more)));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// At most this many characters, and `…` if there were more.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Another program's words, made fit for one line of a terminal or a log.
pub fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 1500;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let mut line = words.join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

/// An amount of a resource, to one decimal place: `16`, `0.5`, `30.4Gi`.
pub fn amount(resource: &str, quantity: Quantity) -> String {
    let in_bytes = matches!(resource, "memory" | "ephemeral-storage") && quantity != Quantity::ZERO;
    let (divisor, unit) = if in_bytes {
        (f64::from(1 << 30), "Gi")
    } else {
        (1.0, "")
    };
    format!(
        "{}{unit}",
        (quantity.to_f64() / divisor * 10.0).round() / 10.0
    )
}

/// `128 hours`, `1 hour 30 minutes`.
pub fn span(time: jiff::SignedDuration) -> String {
    let minutes = usize::try_from(time.as_mins()).unwrap_or_default();
    match (minutes / 60, minutes % 60) {
        (0, minutes) => count(minutes, "minute"),
        (hours, 0) => count(hours, "hour"),
        (hours, minutes) => format!("{} {}", count(hours, "hour"), count(minutes, "minute")),
    }
}

/// A name for a value, short enough to read out and type.
pub fn digest(value: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..8])
}

/// A clause as the start of a sentence.
pub fn capitalized(clause: &str) -> String {
    let mut letters = clause.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// The name that a unit variant has in JSON, so that people and programs read the same word.
pub fn name_of(variant: impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// `3 in-sync, 1 drifted`, in the variants' order.
pub fn tally<T: Ord + serde::Serialize>(variants: impl IntoIterator<Item = T>) -> String {
    let mut counts = std::collections::BTreeMap::new();
    for variant in variants {
        *counts.entry(variant).or_insert(0) += 1;
    }
    let parts = counts
        .iter()
        .map(|(variant, count)| format!("{} {}", thousands(*count), name_of(variant)));
    parts.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agree_with_their_nouns() {
        assert_eq!(count(1, "node"), "1 node");
        assert_eq!(count(1_002_040, "node"), "1,002,040 nodes");
        assert_eq!(count(0, "class"), "0 classes");
    }

    #[test]
    fn long_lists_are_cut_but_never_by_just_one() {
        assert_eq!(list(["a"], 2), "a");
        assert_eq!(list(["a", "b", "c"], 2), "a, b and c");
        assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }
}
