//! How Kubernetes writes a time, and so how we do.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// An `Option<Timestamp>` in four bytes: a node has about eight. Like Kubernetes, it keeps whole
/// seconds. A time before 1970 or after 2106 becomes the nearest that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Option<Timestamp>")]
pub struct CompactTime(u32);

impl CompactTime {
    const NONE: Self = Self(u32::MAX);

    pub fn get(self) -> Option<Timestamp> {
        let time = Timestamp::from_second(self.0.into()).ok();
        time.filter(|_| self != Self::NONE)
    }
}

impl From<Option<Timestamp>> for CompactTime {
    fn from(time: Option<Timestamp>) -> Self {
        let latest = i64::from(Self::NONE.0) - 1;
        time.map_or(
            Self::NONE,
            |it| Self(it.as_second().clamp(0, latest) as u32),
        )
    }
}

impl Default for CompactTime {
    fn default() -> Self {
        Self::NONE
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
    fn a_time_comes_back_to_the_second_and_never_as_none() {
        for (given, kept) in [
            ("2026-01-02T03:04:05.678901Z", "2026-01-02T03:04:05Z"),
            ("1970-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
            ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"),
            ("9000-01-01T00:00:00Z", "2106-02-07T06:28:14Z"),
            ("", ""),
        ] {
            let [given, kept] = [given, kept].map(|it| it.parse::<Timestamp>().ok());
            assert_eq!(CompactTime::from(given).get(), kept);
        }
    }
}
