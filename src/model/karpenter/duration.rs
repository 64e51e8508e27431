//! Durations as Go writes them.

use std::time::Duration;

const UNITS: [(&str, u128); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Reads `720h`, `1h30m0s` or `1.5s`. `None` for anything else, `Never` and negative times too.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0_u128;
    let mut rest = text;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let (_, unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10_u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
        nanos = nanos.checked_add(digits.checked_mul(*unit)? / divisor)?;
        rest = after;
        if rest.is_empty() {
            // Go keeps a duration in a signed 64-bit count of nanoseconds.
            let nanos = i64::try_from(nanos).ok()?;
            return Some(Duration::from_nanos(nanos.unsigned_abs()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_by_value() {
        for (text, millis) in [
            ("24h", 86_400_000),
            ("24h0m0s", 86_400_000),
            ("1440m", 86_400_000),
            ("1.5s", 1_500),
            ("100ms", 100),
            ("0s", 0),
        ] {
            let expected = Some(Duration::from_millis(millis));
            assert_eq!(parse_duration(text), expected, "{text}");
        }
    }

    #[test]
    fn other_text_is_no_duration() {
        for text in ["", "Never", "30d", "h", "10", "1h30", "-1s", "9999999h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
