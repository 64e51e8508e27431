//! Hourly prices.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MILLIONTHS: f64 = 1e6;
/// Far above any machine's, so that no sum of prices can overflow.
const HIGHEST: f64 = 1e6;

/// US dollars an hour, in millionths, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "f64")]
pub struct Price(u64);

impl Price {
    /// `None` for no price, which exports also write as zero. The error says what to write.
    pub(super) fn parse(cell: &str) -> Result<Option<Self>, &'static str> {
        let expected = "dollars an hour, like 0.096, or nothing";
        let number = cell.trim_matches(['$', ' ', '\u{a0}']);
        let number = match number.split_once(',') {
            _ if number.is_empty() => return Ok(None),
            // `1,234` is a thousand times as much in one country as in another.
            Some((whole, fraction)) if whole != "0" && fraction.len() == 3 => return Err(expected),
            _ => number.replacen(',', ".", 1),
        };
        match number.parse::<f64>() {
            Ok(dollars @ 0.0..HIGHEST) => Ok(Self::of_dollars(dollars)),
            _ => Err(expected),
        }
    }

    /// `None` for zero, and for what is no price.
    pub fn of_dollars(dollars: f64) -> Option<Self> {
        let price = Self((dollars * MILLIONTHS).round() as u64);
        (price.0 > 0 && dollars < HIGHEST).then_some(price)
    }

    /// A part of it, from 0 to 1.
    pub fn share(self, share: f64) -> Self {
        Self((self.0 as f64 * share.clamp(0.0, 1.0)).round() as u64)
    }

    /// Stops at zero.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / MILLIONTHS
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.dollars() < 0.1 { 3 } else { 2 };
        write!(f, "${:.digits$}", self.dollars())
    }
}

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self((f64::deserialize(from)? * 1e6).round() as u64))
    }
}

impl Serialize for Price {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_reads_as_spreadsheets_write_it_or_is_refused() {
        for cell in ["0.096", "$0.096", "0,096", "0,096 $", "9.6e-02", ".0960"] {
            assert_eq!(Price::parse(cell), Ok(Some(Price(96_000))), "{cell}");
        }
        for cell in ["", "0", "0.00"] {
            assert_eq!(Price::parse(cell), Ok(None), "{cell}");
        }
        for cell in ["1,234", "1,234.5", "-1", "nan", "inf", "n/a", "€1", "1e99"] {
            assert!(Price::parse(cell).is_err(), "{cell}");
        }
    }
}
