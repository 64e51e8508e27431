//! How Kubernetes writes a time, and so how we do.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// An `Option<Timestamp>` at a third of the size, to the microsecond. A node has about eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Option<Timestamp>")]
pub struct CompactTime(i64);

impl CompactTime {
    pub fn get(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.0).ok()
    }
}

impl From<Option<Timestamp>> for CompactTime {
    fn from(time: Option<Timestamp>) -> Self {
        // No timestamp is that early.
        Self(time.map_or(i64::MIN, Timestamp::as_microsecond))
    }
}

impl Default for CompactTime {
    fn default() -> Self {
        None.into()
    }
}

/// Stands for a `Timestamp` in a JSON schema, since `schemars` knows only an older `jiff`.
pub enum DateTime {}

impl JsonSchema for DateTime {
    fn schema_name() -> Cow<'static, str> {
        "DateTime".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }

    fn inline_schema() -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_or_none_comes_back() {
        let given = [
            "2026-01-02T03:04:05.678901Z",
            "1970-01-01T00:00:00Z",
            "0001-01-01T00:00:00Z",
            "",
        ];
        for time in given.map(|it| it.parse::<Timestamp>().ok()) {
            assert_eq!(CompactTime::from(time).get(), time);
        }
    }
}
