//! Takes the quoted object and `userData` out of a server's refusal, and keeps the reason.
//!
//! `userData` often holds join tokens and passwords, and a refusal goes to logs and pull requests.

use serde_json::Value;

const OMITTED: &str = "(omitted)";
/// Shorter text is likelier to be part of the reason than to be a secret.
const MIN_SECRET: usize = 4;
const MIN_SECRET_LINE: usize = 8;

/// `sent` is the request's body. The server may also quote parts that only it holds.
pub fn redact(message: &str, sent: &Value) -> String {
    let mut message = without_quoted_values(message);
    message = without_dumps(&message);
    for secret in user_data(sent).into_iter().flat_map(spellings) {
        message = message.replace(&secret, OMITTED);
    }
    // A patch that does not decode is reported against an object with no name.
    let nameless = message
        .trim_start()
        .strip_prefix("\"\" is invalid: patch: ");
    let reason = nameless.map(|rest| rest.trim_start_matches("Invalid value: (omitted): "));
    reason.unwrap_or(&message).to_owned()
}

/// Validation errors read `FIELD: Invalid value: VALUE: REASON`. A scalar of another field helps
/// the reader, so it stays.
fn without_quoted_values(message: &str) -> String {
    const MARK: &str = " value: ";
    let mut kept = String::new();
    let mut rest = message;
    while let Some((before, after)) = rest.split_once(MARK) {
        kept.push_str(before);
        kept.push_str(MARK);
        let value = &after[..value_length(after)];
        let field = before.rsplit_once(": ").map_or("", |(field, _)| field);
        let text = value.trim_start_matches('"');
        let is_structure = ["{", "[", "map["].iter().any(|open| text.starts_with(open));
        let is_secret = is_structure || field.ends_with("userData");
        kept.push_str(if is_secret { OMITTED } else { value });
        rest = &after[value.len()..];
    }
    kept + rest
}

/// The length of the JSON or Go literal that `text` starts with. One that never closes takes all.
fn value_length(text: &str) -> usize {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for (index, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' if in_string => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' if depth > 0 => depth -= 1,
            ':' | ',' | ']' if depth == 0 => return index,
            _ => {}
        }
    }
    text.len()
}

/// A webhook may print the object in any form. Its end cannot be told from `userData` that looks
/// like one, so all that follows goes too.
fn without_dumps(message: &str) -> String {
    let is_key = |&(index, word): &(usize, &str)| {
        let after = message[index + word.len()..].trim_start_matches(['\\', '"', '\'']);
        !message[..index].ends_with('.') && after.starts_with([':', '='])
    };
    let keys = ["userData", "UserData"].map(|word| message.match_indices(word).find(is_key));
    let Some((key, _)) = keys.into_iter().flatten().min() else {
        return message.to_owned();
    };
    let before = &message[..key];
    let openings = ["{", "map[", "apiVersion:"].map(|opening| before.find(opening));
    let start = openings.into_iter().flatten().min().unwrap_or(before.len());
    format!("{} {OMITTED}", before[..start].trim_end_matches([' ', '"']))
}

/// Every `userData` in a manifest or a JSON patch.
fn user_data(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(user_data).collect(),
        Value::Object(fields) => {
            let path = value["path"].as_str().unwrap_or_default();
            let key = if path.ends_with("/userData") {
                "value"
            } else {
                "userData"
            };
            let nested = fields.values().flat_map(user_data);
            value[key].as_str().into_iter().chain(nested).collect()
        }
        _ => Vec::new(),
    }
}

/// The whole text and then each line, as they are and as quoting would change them.
fn spellings(secret: &str) -> Vec<String> {
    let whole = Some(secret.trim()).filter(|text| text.len() >= MIN_SECRET);
    let lines = secret.lines().map(str::trim);
    let lines = lines.filter(|line| line.len() >= MIN_SECRET_LINE);
    let mut spellings = Vec::new();
    for text in whole.into_iter().chain(lines) {
        let quoted = quote(text);
        let html_safe =
            (quoted.replace('<', "\\u003c").replace('>', "\\u003e")).replace('&', "\\u0026");
        spellings.extend([
            quote(&html_safe),
            quote(&quoted),
            html_safe,
            quoted,
            text.to_owned(),
        ]);
    }
    spellings
}

/// As inside a JSON string.
fn quote(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quoted_object_goes_in_every_notation_and_the_reason_stays() {
        let object = json!({"spec": {"userData": "echo \"}\": hunter2 ]"}}).to_string();
        for quoted in [
            object.as_str(),
            &Value::from(object.as_str()).to_string(),
            r#""map[spec:map[userData:echo hunter2]]""#,
            r#"map[string]interface {}{"userData":"hunter2"}"#,
        ] {
            let message = format!("spec: Invalid value: {quoted}: needs a role");
            let expected = "spec: Invalid value: (omitted): needs a role";
            assert_eq!(redact(&message, &Value::Null), expected);
        }
    }

    #[test]
    fn of_scalars_only_user_data_goes() {
        let message = r#"[spec.weight: Invalid value: 0: too low, spec.userData: Invalid value: "hunter2": too long]"#;
        assert_eq!(
            redact(message, &Value::Null),
            message.replace("\"hunter2\"", OMITTED)
        );
    }

    #[test]
    fn a_webhooks_dump_goes_even_if_we_never_sent_it() {
        for dump in [
            r#"{"spec":{"userData":"hunter2"}}"#,
            "map[spec:map[userData:hunter2",
            "apiVersion: v1\nspec:\n  userData: hunter2",
        ] {
            let message = format!("denied: no owner in {dump}");
            assert_eq!(
                redact(&message, &Value::Null),
                "denied: no owner in (omitted)"
            );
        }
    }

    #[test]
    fn user_data_that_we_sent_goes_wherever_it_is_echoed() {
        let script = "#!/bin/sh\njoin --token \"hunter2\" && exit\n";
        let create = json!({"spec": {"userData": script}});
        let patch = json!([{"op": "add", "path": "/spec/userData", "value": script}]);
        for echo in [
            script,
            &quote(script),
            r#"join --token \"hunter2\" \u0026\u0026 exit"#,
        ] {
            for sent in [&create, &patch] {
                let redacted = redact(&format!("bad script {echo} found"), sent);
                assert!(redacted.starts_with("bad script") && redacted.ends_with("found"));
                assert!(!redacted.contains("hunter2"), "{redacted}");
            }
        }
    }

    proptest::proptest! {
        #[test]
        fn no_message_causes_a_panic(message in r#"( value: |userData|[\\"{}\[\]:,.é ]){0,24}"#) {
            let redacted = redact(&message, &json!({"userData": "é{}é"}));
            proptest::prop_assert!(!redacted.contains("é{}é"), "{}", redacted);
        }
    }
}
