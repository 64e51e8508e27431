//! What holds for every quantity, duration and schedule.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::{Quantity, Schedule, parse_duration};

proptest! {
    #![proptest_config(crate::tests::seeded::cases(1000))]

    #[test]
    fn seeded_quantities_are_equal_however_they_are_spelt(number in 0..1_u64 << 40) {
        let read = |text: String| Quantity::parse(&text).unwrap();
        prop_assert_eq!(read(format!("{number}k")), read(format!("{number}e3")));
        prop_assert_eq!(read(format!("{number}000m")), read(format!("+{number}.0")));
        prop_assert_eq!(read(format!("{number}Ki")), read((number * 1024).to_string()));
    }

    #[test]
    fn seeded_quantities_of_any_size_can_be_added_or_are_refused(
        text in r"[-+]?[0-9.]{0,42}([eE][-+]?[0-9]{0,11}|[numkKMGTPE]i?)?|\PC{0,6}",
    ) {
        if let Some(quantity) = Quantity::parse(&text) {
            let sum: Quantity = [quantity; 3].into_iter().sum();
            prop_assert!(sum.to_f64().abs() >= quantity.to_f64().abs());
        }
    }

    #[test]
    fn seeded_durations_are_the_sum_of_their_parts(hours in 0..100_000_u64, seconds in 0..100_000_u64) {
        let read = parse_duration(&format!("{hours}h0m{seconds}.5s"));
        prop_assert_eq!(read, Some(Duration::from_millis((hours * 3600 + seconds) * 1000 + 500)));
    }

    #[test]
    fn seeded_durations_past_what_go_can_hold_are_refused(text in r"([0-9.]{0,30}(ns|us|µs|ms|s|m|h|d)?){0,3}|\PC{0,6}") {
        prop_assert!(parse_duration(&text).is_none_or(|read| read.as_nanos() <= i64::MAX as u128));
    }

    #[test]
    fn seeded_schedules_fire_next_at_a_time_that_they_name(
        (minute, hour, weekday) in (0..60_i8, 0..24_i8, 0..7_i8),
        second in 0..4_000_000_000_i64,
    ) {
        let schedule: Schedule = format!("{minute} {hour} * * {weekday}").parse().unwrap();
        let now = Timestamp::from_second(second).unwrap();
        let next = schedule.next_after(now).unwrap();
        prop_assert!((1..=7 * 86_400).contains(&(next.as_second() - second)));
        let next = TimeZone::UTC.to_datetime(next);
        prop_assert_eq!((next.minute(), next.hour(), next.weekday().to_sunday_zero_offset()), (minute, hour, weekday));
    }

    #[test]
    fn seeded_schedules_of_any_text_fire_later_or_are_refused_with_a_reason(
        text in r"((\*|\?|[1-6]|[1-6]|[1-6]|3[01]|feb|sun|9{20}|é)([-/,][0-7]{0,2})? ){4,6}|@?\PC{0,6}",
        now in prop::sample::select(vec![Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX]),
    ) {
        match text.parse::<Schedule>() {
            Ok(schedule) => prop_assert!(schedule.next_after(now).is_none_or(|next| next > now)),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }
}
