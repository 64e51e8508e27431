//! How many of a pool's nodes Karpenter may disrupt at once, and when.

use std::ops::Range;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::cron::Schedule;
use super::{PoolSpec, parse_duration};

pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A Monday in UTC, from which to count weeks where the date does not matter.
const MONDAY: Timestamp = Timestamp::constant(1_704_067_200, 0);

/// How many nodes may be going at once. Sorts from the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    Nodes(usize),
    Unlimited,
}

/// Why Karpenter disrupts a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Reason {
    Drifted,
    Empty,
    Underutilized,
}

impl Reason {
    pub const ALL: [Self; 3] = [Self::Drifted, Self::Empty, Self::Underutilized];
}

/// The budgets of a pool that apply to one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Budgets(Vec<Budget>);

#[derive(Clone, Debug, PartialEq)]
struct Budget {
    size: Size,
    window: Option<(Schedule, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Size {
    Nodes(usize),
    Percent(usize),
}

const DEFAULT_SIZE: Size = Size::Percent(10);

impl Budgets {
    /// The default fills in only a missing list. One budget that cannot be read, whatever its
    /// reasons, stops all disruption.
    pub fn of(pool: PoolSpec<'_>, reason: Reason) -> Self {
        let always = |size| Self(vec![Budget { size, window: None }]);
        let Some(entries) = pool.budgets() else {
            return always(DEFAULT_SIZE);
        };
        let Some(budgets) = entries.iter().map(Budget::read).collect::<Option<Vec<_>>>() else {
            return always(Size::Nodes(0));
        };
        let applies = |entry: &Value| {
            (entry["reasons"].as_array()).is_none_or(|reasons| {
                reasons
                    .iter()
                    .any(|listed| Reason::deserialize(listed).is_ok_and(|listed| listed == reason))
            })
        };
        let applicable = budgets
            .into_iter()
            .zip(entries)
            .filter(|(_, entry)| applies(entry));
        Self(applicable.map(|(budget, _)| budget).collect())
    }

    /// For a pool of `total` initialized nodes, before those already going are taken off.
    pub fn allowance(&self, total: usize, time: Timestamp) -> Allowance {
        let active = self.0.iter().filter(|budget| budget.is_active(time));
        let strictest = active.map(|budget| budget.size.of(total)).min();
        strictest.map_or(Allowance::Unlimited, Allowance::Nodes)
    }

    /// The allowance through a span of time, in pieces. Neighbours can have the same one.
    pub fn timeline(
        &self,
        total: usize,
        span: Range<Timestamp>,
    ) -> impl Iterator<Item = (Range<Timestamp>, Allowance)> {
        let mut start = span.start;
        std::iter::from_fn(move || {
            let changes = self
                .0
                .iter()
                .filter_map(|budget| budget.may_change_after(start));
            let piece = start..changes.fold(span.end, Timestamp::min);
            start = piece.end;
            (!piece.is_empty()).then(|| (piece.clone(), self.allowance(total, piece.start)))
        })
    }

    /// For how long nothing limits replacement, in the worst week.
    pub fn uncapped_per_week(&self) -> SignedDuration {
        if self.0.iter().any(|budget| budget.window.is_none()) {
            return SignedDuration::ZERO;
        }
        let uncapped = |week| {
            let pieces = self
                .timeline(1, week)
                .filter(|(_, allowed)| *allowed == Allowance::Unlimited);
            pieces
                .map(|(piece, _)| piece.start.duration_until(piece.end))
                .sum()
        };
        self.weeks().map(uncapped).max().unwrap_or_default()
    }

    /// Whether no node may ever go.
    pub fn always_zero(&self) -> bool {
        let mut pieces = self.weeks().flat_map(|week| self.timeline(1, week));
        pieces.all(|(_, allowed)| allowed == Allowance::Nodes(0))
    }

    /// Whether at some time it lets more of `total` nodes go than the other does.
    pub fn ever_exceeds(&self, other: &Self, total: usize) -> bool {
        let weeks = self.weeks().chain(other.weeks().skip(1));
        self != other
            && weeks
                .flat_map(|week| self.timeline(total, week))
                .any(|(piece, allowed)| {
                    other
                        .timeline(total, piece)
                        .any(|(_, limit)| allowed > limit)
                })
    }

    /// Weeks that stand for all: one, or a year's where a schedule goes by the calendar.
    fn weeks(&self) -> impl Iterator<Item = Range<Timestamp>> + use<> {
        let mut windows = self.0.iter().flat_map(|budget| &budget.window);
        let count = if windows.all(|(schedule, _)| schedule.is_weekly()) {
            1
        } else {
            53
        };
        let next = |week: &Range<Timestamp>| Some(week.end..week.end.checked_add(WEEK).ok()?);
        std::iter::successors(next(&(MONDAY..MONDAY)), next).take(count)
    }
}

impl Budget {
    fn read(entry: &Value) -> Option<Self> {
        let size = match &entry["nodes"] {
            Value::Null => DEFAULT_SIZE,
            Value::String(text) => match text.strip_suffix('%') {
                Some(percent) => Size::Percent(percent.parse().ok()?),
                None => Size::Nodes(text.parse().ok()?),
            },
            _ => return None,
        };
        let window = match (entry["schedule"].as_str(), entry["duration"].as_str()) {
            (None, None) => None,
            (schedule, duration) => Some((schedule?.parse().ok()?, parse_duration(duration?)?)),
        };
        Some(Self { size, window })
    }

    /// The earliest firing whose window has not closed by `time`. It may be yet to come.
    fn open_window(&self, time: Timestamp) -> Option<Range<Timestamp>> {
        let (schedule, duration) = self.window.as_ref()?;
        let opens = schedule.next_after(time.checked_sub(*duration).ok()?)?;
        Some(opens..opens.checked_add(*duration).ok()?)
    }

    /// A schedule that never fires reads to Karpenter as always active.
    fn is_active(&self, time: Timestamp) -> bool {
        self.open_window(time)
            .is_none_or(|window| window.start <= time)
    }

    fn may_change_after(&self, time: Timestamp) -> Option<Timestamp> {
        let window = self.open_window(time)?;
        Some(if window.start <= time {
            window.end
        } else {
            window.start
        })
    }
}

impl Size {
    fn of(self, total: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => percent.saturating_mul(total).div_ceil(100),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn budgets(list: Value) -> Budgets {
        Budgets::of(
            PoolSpec(&json!({"disruption": {"budgets": list}})),
            Reason::Drifted,
        )
    }

    fn on_monday(time: &str) -> Timestamp {
        format!("2030-01-07T{time}Z").parse().unwrap()
    }

    #[test]
    fn the_strictest_active_budget_counts_and_percentages_round_up() {
        let budgets = budgets(json!([
            {"nodes": "10%"},
            {"nodes": "1", "reasons": ["Empty"]},
            {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"},
        ]));
        for (time, nodes) in [
            ("08:59:59", 3),
            ("09:00:00", 0),
            ("16:59:59", 0),
            ("17:00:00", 3),
        ] {
            assert_eq!(
                budgets.allowance(25, on_monday(time)),
                Allowance::Nodes(nodes),
                "{time}"
            );
        }
    }

    #[test]
    fn only_a_missing_list_gets_the_default() {
        let noon = on_monday("12:00:00");
        assert_eq!(
            budgets(Value::Null).allowance(25, noon),
            Allowance::Nodes(3)
        );
        for list in [json!([]), json!([{"nodes": "0", "reasons": []}])] {
            assert_eq!(budgets(list).allowance(25, noon), Allowance::Unlimited);
        }
    }

    #[test]
    fn uncapped_time_counts_overlaps_once_and_takes_the_worst_week() {
        let window =
            |schedule, duration| json!({"nodes": "1", "schedule": schedule, "duration": duration});
        for (list, hours) in [
            (json!([]), 168),
            (json!([window("0 9 * * mon-fri", "8h")]), 128),
            (
                json!([
                    window("0 9 * * mon-fri", "8h"),
                    window("0 12 * * mon", "8h")
                ]),
                125,
            ),
            (json!([window("0 20 * * sun", "8h")]), 160),
            (json!([window("@daily", "24h")]), 0),
            (json!([window("0 0 * 1-11 *", "24h")]), 168),
            (json!([window("0 0 30 2 *", "1h")]), 0),
        ] {
            assert_eq!(
                budgets(list.clone()).uncapped_per_week().as_hours(),
                hours,
                "{list}"
            );
        }
    }

    #[test]
    fn an_unreadable_schedule_blocks_every_reason() {
        let broken =
            json!({"nodes": "5", "reasons": ["Empty"], "schedule": "0 9 * * 7", "duration": "1h"});
        assert!(budgets(json!([broken])).always_zero());
        let nightly = json!({"nodes": "0", "schedule": "0 6 * * *", "duration": "23h"});
        assert!(!budgets(json!([nightly])).always_zero());
    }
}
