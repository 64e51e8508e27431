//! Names for values, files and folders.

use crate::model::karpenter::{FieldPath, ObjectId, Role, Step};

const MAX_SLUG: usize = 60;

/// `web-pool`.
pub fn stem(id: &ObjectId) -> String {
    let role = match id.role() {
        Some(Role::Pool) => "pool",
        Some(Role::Overlay) => "overlay",
        Some(Role::Class) | None => "class",
    };
    let name = slug(&id.name);
    let name = name.strip_suffix(&format!("-{role}")).unwrap_or(&name);
    format!("{name}-{role}")
}

/// `webPool`: the key of an object's values.
pub fn group(id: &ObjectId) -> String {
    identifier(&stem(id))
}

/// `cpuLimit`, `capacityType`, `volumeSize`.
pub fn field(path: &FieldPath) -> String {
    let mut names = path.steps().iter().rev().filter_map(|step| match step {
        Step::Key(name) | Step::Entry(name) => name.rsplit('/').next(),
        Step::Index(_) => None,
    });
    let [last, parent] = [(); 2].map(|()| names.next().unwrap_or_default());
    let parent = parent.trim_end_matches("SelectorTerms");
    identifier(&match (parent, last) {
        ("limits" | "labels" | "annotations" | "tags", _) => {
            format!("{last} {}", parent.trim_end_matches('s'))
        }
        ("ami", "alias") => "image".into(),
        ("budgets", _) => format!("budget {last}"),
        (_, "values" | "value") => parent.into(),
        (_, "id" | "name" | "minValues") => format!("{parent} {last}"),
        _ => last.into(),
    })
}

/// Lower-case words and dashes, which any file system takes.
pub fn slug(text: &str) -> String {
    let mut slug = Vec::from_iter(words(text)).join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG);
    if slug.is_empty() { "x".into() } else { slug }
}

/// The name, or else the name with the lowest free number.
pub fn unused(name: &str, separator: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..usize::MAX).map(|number| format!("{name}{separator}{number}"));
    let mut names = [name.to_owned()].into_iter().chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// In camel case, and fit to follow a dot in CEL.
fn identifier(text: &str) -> String {
    const RESERVED: [&str; 21] = [
        "as",
        "break",
        "const",
        "continue",
        "else",
        "false",
        "for",
        "function",
        "if",
        "import",
        "in",
        "let",
        "loop",
        "namespace",
        "null",
        "package",
        "return",
        "true",
        "var",
        "void",
        "while",
    ];
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let mut words = words(text);
    let first = words.next().unwrap_or("value");
    let name = first[..1].to_ascii_lowercase() + &first[1..];
    let name = name + &words.map(capitalised).collect::<String>();
    if name.starts_with(|c: char| c.is_ascii_digit()) || RESERVED.contains(&name.as_str()) {
        return format!("the{}", capitalised(&name));
    }
    name
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty())
}
