//! Where the API server's CEL differs from that of templates: escaped names, and Go's patterns.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::model::memo::Memo;
use crate::repo::expression::{Dialect, Value};
use crate::repo::validate::schema::pattern;

pub const SERVER: Dialect = Dialect {
    key_of: unescape,
    call: search,
};

/// How a rule spells what cannot be part of a name in CEL.
const ESCAPES: [(&str, &str); 4] = [
    ("__dash__", "-"),
    ("__dot__", "."),
    ("__slash__", "/"),
    ("__underscores__", "__"),
];

static REGEXES: LazyLock<Memo<Option<Arc<Regex>>, 128>> = LazyLock::new(Memo::default);

pub fn unescape(field: &str) -> String {
    let keyword = field
        .strip_prefix("__")
        .and_then(|rest| rest.strip_suffix("__"));
    let replace = |text: String, (from, to): (&str, &str)| text.replace(from, to);
    match keyword {
        Some(word) if !word.contains('_') => word.into(),
        _ if field.contains("__") => ESCAPES.into_iter().fold(field.into(), replace),
        _ => field.into(),
    }
}

fn search(function: &str, operands: &[Value]) -> Option<Value> {
    let [Value::String(text), Value::String(source), rest @ ..] = operands else {
        return None;
    };
    let regex = || REGEXES.get(source.as_bytes(), || pattern::compile(source).map(Arc::new));
    let most = match (function, rest) {
        ("matches", []) => return Some(regex()?.is_match(text).into()),
        ("find", []) => return Some(regex()?.find(text).map_or("", |it| it.as_str()).into()),
        ("findAll", []) => usize::MAX,
        ("findAll", [Value::Int(most)]) => usize::try_from(*most).unwrap_or(usize::MAX),
        _ => return None,
    };
    let regex = regex()?;
    let found = regex.find_iter(text).take(most).map(|it| it.as_str());
    Some(Vec::from_iter(found).into())
}
