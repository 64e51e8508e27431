//! Kubernetes' rules for names and labels, and the kinds that we know by name.

use crate::model::karpenter::Provider;

/// The groups and kinds that a misspelt one is compared with. Other providers' classes are
/// delivered too.
pub fn delivered() -> Vec<(&'static str, &'static str)> {
    let classes = Provider::ALL.map(|provider| Some((provider.group, provider.class_kind?)));
    let core = [
        ("karpenter.sh", "NodePool"),
        ("karpenter.sh", "NodeOverlay"),
    ];
    core.into_iter()
        .chain(classes.into_iter().flatten())
        .collect()
}

pub fn delivered_kinds() -> Vec<&'static str> {
    delivered().into_iter().map(|(_, kind)| kind).collect()
}

pub const LABEL_RULE: &str =
    "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

pub const NAME_RULE: &str =
    "use up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";

/// A DNS subdomain, which is what an object's name must be.
pub fn is_object_name(text: &str) -> bool {
    let lower_case = !text.contains(|c: char| c.is_ascii_uppercase());
    text.len() <= 253 && lower_case && text.split('.').all(|part| is_word(part, "-"))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, "-_."))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unzip();
    let name = name.unwrap_or(text);
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

/// EKS names a context after the cluster's ARN, which ends in the cluster's own name. That name
/// serves, unless another of the contexts has it too.
pub fn cluster_name<'a>(context: &'a str, all: impl Iterator<Item = &'a str>) -> &'a str {
    let short = |context: &'a str| {
        let name = context.split_once(":cluster/").map(|(_, name)| name);
        name.filter(|name| !name.is_empty()).unwrap_or(context)
    };
    match all.filter(|other| short(other) == short(context)).count() {
        0 | 1 => short(context),
        _ => context,
    }
}

/// Replaces a name wherever no letter or digit adjoins it: `dev` in `node-dev`, but not in `device`.
pub fn replace_word(text: &str, word: &str, with: &str) -> String {
    let (mut replaced, mut from) = (String::new(), 0);
    for (start, _) in text.match_indices(word).filter(|_| !word.is_empty()) {
        let end = start + word.len();
        let joins = char::is_alphanumeric;
        if !text[..start].ends_with(joins) && !text[end..].starts_with(joins) {
            replaced.extend([&text[from..start], with]);
            from = end;
        }
    }
    replaced + &text[from..]
}

/// Letters and digits, with `inner` allowed between them.
fn is_word(text: &str, inner: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}
