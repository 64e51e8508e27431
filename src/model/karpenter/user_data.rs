//! Replaces user data with its digest, wherever a value is shown or logged.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{FieldPath, Step};

/// How `userData` appears wherever its text must not.
pub fn user_data_digest(user_data: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(user_data)))
}

/// A whole map can differ, with user data somewhere inside it.
pub fn digest_user_data(path: &FieldPath, value: &Value) -> Value {
    let within = |step, value| digest_user_data(&path.clone().then(step), value);
    match value {
        Value::String(text) if path.is_user_data() => user_data_digest(text).into(),
        other if path.is_user_data() => user_data_digest(&other.to_string()).into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key.clone(), within(Step::Key(key.as_str().into()), it)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, it)| within(Step::Index(index), it))
            .collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn user_data_is_hidden_inside_a_value_too() {
        let value = json!([{"user-data": "s3cr3t", "team": "web"}]);
        let shown = digest_user_data(&FieldPath::of(&["spec", "metadata"]), &value);
        assert_eq!(
            shown,
            json!([{"user-data": user_data_digest("s3cr3t"), "team": "web"}])
        );
    }
}
