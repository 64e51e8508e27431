//! A budget's `schedule`, read as Karpenter reads it: by the rules of robfig/cron, in UTC. Cron
//! crates accept more (a sixth field, `L`, weekday 7), and Karpenter blocks all disruption on those.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

const DAY: i64 = 24 * 60 * 60;
/// Karpenter's library looks no further for the next firing.
const HORIZON_DAYS: i64 = 6 * 366;

/// The minutes at which a cron line fires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    minutes: Set,
    hours: Set,
    days: Set,
    months: Set,
    weekdays: Set,
}

/// Why Karpenter cannot parse a schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CronError {
    #[error("it has {0} fields, and needs five: minute, hour, day, month and weekday")]
    Fields(usize),
    #[error("it names a time zone, and budgets are always in UTC")]
    TimeZone,
    #[error(
        "`{0}` is not one of @yearly, @annually, @monthly, @weekly, @daily, @midnight and @hourly"
    )]
    Macro(String),
    #[error("`{text}` is not a valid {name}: use {least} to {most}, in rising order")]
    Part {
        text: String,
        name: &'static str,
        least: u32,
        most: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Set {
    bits: u64,
    /// Written with a bare `*` or `?`, which matters for the two day fields.
    star: bool,
}

struct Field {
    name: &'static str,
    least: u32,
    most: u32,
    names: &'static str,
}

const MINUTE: Field = Field::new("minute", 0, 59, "");
const HOUR: Field = Field::new("hour", 0, 23, "");
const DAY_OF_MONTH: Field = Field::new("day of the month", 1, 31, "");
const MONTH: Field = Field::new(
    "month",
    1,
    12,
    "jan feb mar apr may jun jul aug sep oct nov dec",
);
const WEEKDAY: Field = Field::new("weekday", 0, 6, "sun mon tue wed thu fri sat");

impl FromStr for Schedule {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        let line = match text.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other if other.starts_with('@') => return Err(CronError::Macro(other.into())),
            other if other.contains("TZ=") => return Err(CronError::TimeZone),
            other => other,
        };
        let fields: Vec<_> = line.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(CronError::Fields(fields.len()));
        };
        Ok(Self {
            minutes: MINUTE.parse(minutes)?,
            hours: HOUR.parse(hours)?,
            days: DAY_OF_MONTH.parse(days)?,
            months: MONTH.parse(months)?,
            weekdays: WEEKDAY.parse(weekdays)?,
        })
    }
}

impl Schedule {
    /// The first firing after a time. `None` for a date that never comes, such as 30 February.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = time.as_second() + 1;
        let first_day = start.div_euclid(DAY);
        (first_day..first_day + HORIZON_DAYS).find_map(|day| {
            let midnight = Timestamp::from_second(day * DAY).ok()?;
            if !self.fires_on(Offset::UTC.to_datetime(midnight).date()) {
                return None;
            }
            let hours = self.hours.members();
            let mut times = hours.flat_map(|hour| {
                self.minutes
                    .members()
                    .map(move |minute| hour * 3600 + minute * 60)
            });
            let second = times.find(|second| day * DAY + second >= start)?;
            Timestamp::from_second(day * DAY + second).ok()
        })
    }

    /// Whether every week is the same to it.
    pub fn is_weekly(&self) -> bool {
        self.days.bits.count_ones() == 31 && self.months.bits.count_ones() == 12
    }

    fn fires_on(&self, date: Date) -> bool {
        let day = self.days.has(date.day());
        let weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        let either_suffices = !self.days.star && !self.weekdays.star;
        self.months.has(date.month())
            && if either_suffices {
                day || weekday
            } else {
                day && weekday
            }
    }
}

impl Set {
    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    fn members(self) -> impl Iterator<Item = i64> {
        (0..60).filter(move |value| self.has(*value)).map(i64::from)
    }
}

impl Field {
    const fn new(name: &'static str, least: u32, most: u32, names: &'static str) -> Self {
        Self {
            name,
            least,
            most,
            names,
        }
    }

    fn parse(&self, list: &str) -> Result<Set, CronError> {
        let mut parts = list.split(',').filter(|part| !part.is_empty());
        parts.try_fold(Set::default(), |all, text| {
            let part = self.parse_range(text).ok_or_else(|| CronError::Part {
                text: text.into(),
                name: self.name,
                least: self.least,
                most: self.most,
            })?;
            Ok(Set {
                bits: all.bits | part.bits,
                star: all.star || part.star,
            })
        })
    }

    fn parse_range(&self, text: &str) -> Option<Set> {
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (text, None),
        };
        let (first, last, star) = match range.split('-').collect::<Vec<_>>()[..] {
            ["*" | "?", ..] => (self.least, self.most, step.is_none_or(|step| step == 1)),
            [only] if step.is_some() => (self.value(only)?, self.most, false),
            [only] => (self.value(only)?, self.value(only)?, false),
            [first, last] => (self.value(first)?, self.value(last)?, false),
            _ => return None,
        };
        (self.least <= first && first <= last && last <= self.most).then(|| Set {
            bits: (first..=last)
                .step_by(step.unwrap_or(1))
                .map(|value| 1 << value)
                .sum(),
            star,
        })
    }

    fn value(&self, text: &str) -> Option<u32> {
        let mut names = (self.least..).zip(self.names.split_whitespace());
        let named = names.find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(value, _)| value).or_else(|| text.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From noon on Monday 7 January 2030.
    fn next(line: &str) -> Option<String> {
        let schedule: Schedule = line.parse().unwrap();
        let time = schedule.next_after("2030-01-07T12:00:00Z".parse().unwrap())?;
        Some(time.to_string()[..16].into())
    }

    #[test]
    fn the_next_firing_is_strictly_later() {
        for (line, expected) in [
            ("0 12 * * *", "2030-01-08T12:00"),
            ("5/15 * * * ?", "2030-01-07T12:05"),
            ("0 9 * * SAT,sun", "2030-01-12T09:00"),
            ("30 8-20/6 * * mon-fri", "2030-01-07T14:30"),
            ("@weekly", "2030-01-13T00:00"),
            ("0 0 29 feb *", "2032-02-29T00:00"),
        ] {
            assert_eq!(next(line).as_deref(), Some(expected), "{line}");
        }
        assert_eq!(next("0 0 30 2 *"), None);
    }

    #[test]
    fn either_day_field_may_match_unless_one_is_a_bare_star() {
        assert_eq!(next("0 0 20 * wed").unwrap(), "2030-01-09T00:00");
        assert_eq!(next("0 0 * * wed").unwrap(), "2030-01-09T00:00");
        assert_eq!(next("0 0 */7 * wed").unwrap(), "2030-01-08T00:00");
    }

    #[test]
    fn what_other_crons_allow_is_refused() {
        for line in [
            "0 9 * * 7",
            "0 0 9 * * *",
            "0 9 L * *",
            "0 9 * * sat-sun",
            "0 9 * * monday",
            "0 24 * * *",
            "*/0 * * * *",
            "1-2-3 * * * *",
            "CRON_TZ=Europe/Berlin 0 9 * * *",
            "@reboot",
            "",
        ] {
            assert!(line.parse::<Schedule>().is_err(), "{line}");
        }
    }
}
