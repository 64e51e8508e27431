//! Kubernetes quantities, by value.

use std::iter::Sum;
use std::ops::Add;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const NANO: i128 = 1_000_000_000;

/// An amount of a resource. `1000` and `1k` are the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "f64")]
pub struct Quantity {
    /// Kubernetes rounds anything finer up to this.
    nanos: i128,
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0 };

    /// That many whole units.
    pub fn units(count: usize) -> Self {
        Self {
            nanos: count as i128 * NANO,
        }
    }

    /// Reads an integer-or-string field.
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    /// `None` for text that is no quantity, or one too large to hold.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, text) = match text.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = text.split_at(digits.unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mantissa: u128 = match fraction {
            "" => whole.parse().ok()?,
            _ => format!("{whole}{fraction}").parse().ok()?,
        };
        let (binary, decimal) = scale(suffix)?;
        let mantissa = mantissa.checked_mul(1 << binary)?;
        let exponent = i64::from(decimal) + 9 - i64::try_from(fraction.len()).ok()?;
        let power = 10_u128.checked_pow(u32::try_from(exponent.unsigned_abs()).ok()?)?;
        let nanos = if exponent < 0 {
            mantissa.div_ceil(power)
        } else {
            mantissa.checked_mul(power)?
        };
        Some(Self {
            nanos: sign * i128::try_from(nanos).ok()?,
        })
    }

    /// Stops at zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_sub(other.nanos).max(0),
        }
    }

    /// For ratios and display, where rounding does no harm.
    pub fn to_f64(self) -> f64 {
        self.nanos as f64 / NANO as f64
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "" => (0, 0),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

/// As a number, in the base unit.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match i64::try_from(self.nanos / NANO) {
            Ok(whole) if self.nanos % NANO == 0 => serializer.serialize_i64(whole),
            _ => serializer.serialize_f64(self.to_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(from)?)
            .ok_or_else(|| Error::custom("expected a quantity, like 500m or 2Gi"))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
        }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("1000", "1k"),
            ("1e3", "1k"),
            ("1024Gi", "1Ti"),
            ("0.5", "500m"),
            ("1.5Gi", "1536Mi"),
            ("+.1", "100m"),
            ("0.1n", "1n"),
            ("1E", "1000P"),
        ] {
            assert!(Quantity::parse(a).is_some(), "{a}");
            assert_eq!(Quantity::parse(a), Quantity::parse(b), "{a} = {b}");
        }
        assert!(Quantity::parse("100G") < Quantity::parse("100Gi"));
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "1K", "1 Gi", "Gi", "1.2.3", "10%", "1e999", "--1"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
