//! Lengths of time and moments, as operators write them.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::karpenter::parse_duration;

/// Go's durations, with days in front: `90d`, `1d12h`, `30s`.
pub fn parse_period(text: &str) -> Option<Duration> {
    let Some((days, rest)) = text.split_once('d') else {
        return parse_duration(text);
    };
    let days = parse_duration(&format!("{}h", days.parse::<u16>().ok()?))? * 24;
    match rest {
        "" => Some(days),
        rest => Some(days + parse_duration(rest)?),
    }
}

/// For how long an operator means something to last.
pub fn parse_lasting(text: &str) -> Result<Duration, &'static str> {
    let period = parse_period(text).filter(|it| !it.is_zero());
    period.ok_or("expected a length of time, like 30m, 6h or 2d")
}

/// An RFC 3339 time, the start of a day in UTC, or a period before now.
pub fn parse_moment(text: &str, now: Timestamp) -> Result<Timestamp, &'static str> {
    let ago = || now.checked_sub(parse_period(text)?).ok();
    let day = || format!("{text}T00:00:00Z").parse().ok();
    (text.parse().ok().or_else(ago).or_else(day))
        .ok_or("expected a time like 2030-01-31T18:00:00Z, a day like 2030-01-31, or an age like 90m or 7d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_a_day_or_an_age() {
        let now = "2030-01-31T18:00:00Z".parse().unwrap();
        for (text, moment) in [
            ("2030-01-01T12:00:00+02:00", "2030-01-01T10:00:00Z"),
            ("2030-01-02", "2030-01-02T00:00:00Z"),
            ("90m", "2030-01-31T16:30:00Z"),
            ("7d", "2030-01-24T18:00:00Z"),
            ("1d12h", "2030-01-30T06:00:00Z"),
        ] {
            assert_eq!(parse_moment(text, now).unwrap().to_string(), moment);
        }
        for text in [
            "",
            "d",
            "7",
            "-1h",
            "yesterday",
            "2030-01-02T10:00",
            "99999999d",
        ] {
            assert!(parse_moment(text, now).is_err(), "{text}");
        }
    }
}
