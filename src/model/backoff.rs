//! Exponential back-off.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Past this many doublings, any delay has reached its limit.
const MAX_DOUBLINGS: usize = 32;

/// A delay that doubles with each failure in a row, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    pub const fn new(first: Duration, max: Duration) -> Self {
        let builder = ExponentialBuilder::new().with_max_times(MAX_DOUBLINGS);
        Self(builder.with_min_delay(first).with_max_delay(max))
    }

    /// The delay after so many failures in a row. It is zero after none.
    pub fn delay(self, failures: u32) -> Duration {
        let delays = (0..failures).zip(self.0.build());
        delays.last().map_or(Duration::ZERO, |(_, delay)| delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_however_long_the_failures_last() {
        let backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(3));
        let delays = [0, 1, 2, 3, 4, u32::MAX].map(|failures| backoff.delay(failures).as_millis());
        assert_eq!(delays, [0, 500, 1000, 2000, 3000, 3000]);
    }
}
