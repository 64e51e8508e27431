//! The times at which a wave may start a cluster.

use std::ops::Range;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::rollout::time;
use crate::model::karpenter::Schedule;

/// More than any change of a zone's clocks.
const CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(3);

/// A time that comes again and again.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Window {
    /// When it opens, as five cron fields: `0 9 * * mon-thu`.
    #[serde(deserialize_with = "schedule")]
    #[schemars(with = "String")]
    schedule: Schedule,
    /// How long it stays open, as in `7h`.
    #[serde(deserialize_with = "length")]
    #[schemars(with = "String")]
    duration: SignedDuration,
    /// A name such as `Europe/Berlin`. By default, UTC.
    #[serde(default, deserialize_with = "zone")]
    #[schemars(with = "Option<String>")]
    time_zone: Option<TimeZone>,
}

impl Window {
    /// The opening that `now` is in, or else the next.
    pub fn next(&self, now: Timestamp) -> Option<Range<Timestamp>> {
        let zone = self.time_zone.clone().unwrap_or(TimeZone::UTC);
        // The schedule knows only UTC, so it is asked about the zone's wall clock as if that were.
        let wall_clock = Offset::UTC.to_timestamp(zone.to_datetime(now)).ok()?;
        let from = wall_clock.checked_sub(self.duration + CLOCK_CHANGE).ok()?;
        let next = |time: &Timestamp| self.schedule.next_after(*time);
        let openings = std::iter::successors(next(&from), next).map_while(|firing| {
            let start = zone.to_timestamp(Offset::UTC.to_datetime(firing)).ok()?;
            Some(start..start.checked_add(self.duration).ok()?)
        });
        openings.into_iter().find(|opening| opening.end > now)
    }
}

fn schedule<'de, D: Deserializer<'de>>(from: D) -> Result<Schedule, D::Error> {
    let text = String::deserialize(from)?;
    if text.contains("TZ=") {
        return Err(Error::custom("give the time zone as `timeZone`"));
    }
    let schedule: Schedule = text.parse().map_err(Error::custom)?;
    match schedule.next_after(Timestamp::UNIX_EPOCH) {
        Some(_) => Ok(schedule),
        None => Err(Error::custom("this date never comes")),
    }
}

fn length<'de, D: Deserializer<'de>>(from: D) -> Result<SignedDuration, D::Error> {
    let length = Some(time(from)?).filter(|length| length.as_mins() > 0);
    length.ok_or_else(|| Error::custom("a window must stay open for at least 1m"))
}

fn zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeZone>, D::Error> {
    let name = String::deserialize(from)?;
    TimeZone::get(&name).map(Some).map_err(|_| {
        let advice = "write a name like Europe/Berlin, and see that tzdata is installed";
        Error::custom(format!(
            "`{name}` is no time zone that is known here: {advice}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_window_follows_its_zones_clocks() {
        let window =
            json!({"schedule": "0 9 * * mon-thu", "duration": "7h", "timeZone": "Europe/Berlin"});
        let window = Window::deserialize(window).unwrap();
        for (now, opens) in [
            ("2030-01-07T07:59:59Z", "2030-01-07T08:00:00Z"),
            ("2030-01-07T14:59:59Z", "2030-01-07T08:00:00Z"),
            ("2030-01-07T15:00:00Z", "2030-01-08T08:00:00Z"),
            ("2030-03-28T15:00:00Z", "2030-04-01T07:00:00Z"),
        ] {
            let next = window.next(now.parse().unwrap()).unwrap();
            assert_eq!(next.start.to_string(), opens, "at {now}");
        }
    }
}
