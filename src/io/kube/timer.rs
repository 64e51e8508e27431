//! Timer coalescing. Waking a thread costs more than most of what a cluster's timers do.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

/// Brings a deadline forward by up to a second, so that a fleet's timers fire together.
pub fn coalesce(due: Instant) -> Instant {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    due - Duration::from_nanos(due.duration_since(*EPOCH).subsec_nanos().into())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn deadlines_fall_a_second_apart_and_are_never_late() {
        // Later than any paused clock that another test may have started the epoch on.
        let start = Instant::now() + Duration::from_hours(1000);
        let fired = (0..300).map(|step| {
            let due = start + Duration::from_millis(10 * step);
            assert!((due - Duration::from_secs(1)..=due).contains(&coalesce(due)));
            coalesce(due)
        });
        assert!((3..=4).contains(&BTreeSet::from_iter(fired).len()));
    }
}
