//! Reads the `Warning` headers in which admission policies and deprecations are reported.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use http::HeaderMap;
use http::header::WARNING;
use regex::Regex;
use serde_json::Value;

use crate::model::cluster::redact;
use crate::model::humanize::one_line;

/// `CODE AGENT "TEXT"`. A proxy may join several in one header.
static ENTRY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(\d{3}) \S+ "((?:[^"\\]|\\.)*)""#).ok());

/// Sorted, each once. `sent` is the request's body, whose `userData` a policy may quote.
pub fn read(headers: &HeaderMap, sent: &Value) -> Vec<String> {
    let mut warnings = BTreeSet::new();
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let entries = ENTRY.iter().flat_map(|it| it.captures_iter(&header));
        // As in client-go. Other codes come from caches.
        for entry in entries.filter(|entry| &entry[1] == "299") {
            warnings.insert(one_line(&redact(&unescape(&entry[2]), sent)));
        }
    }
    warnings.into_iter().collect()
}

fn unescape(quoted: &str) -> String {
    let mut chars = quoted.chars();
    let next = || match chars.next()? {
        '\\' => chars.next(),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;
    use serde_json::json;

    use super::*;

    #[test]
    fn warnings_are_unquoted_and_redacted_and_other_codes_are_dropped() {
        let headers = [
            r#"299 - "a \"pool\", née C:\\", 110 cache "stale", 299 - "b""#,
            r#"299 - "b""#,
            r#"299 - "c: join --token hunter2 is unsafe""#,
            "nonsense",
        ];
        let header = |text: &str| (WARNING, HeaderValue::from_bytes(text.as_bytes()).unwrap());
        let sent = json!({"spec": {"userData": "join --token hunter2"}});
        assert_eq!(
            read(&HeaderMap::from_iter(headers.map(header)), &sent),
            [r#"a "pool", née C:\"#, "b", "c: (omitted) is unsafe"]
        );
    }
}
