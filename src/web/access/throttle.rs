//! Bounds the failed sign-ins from each address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const MOST_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);
const MOST_ADDRESSES: usize = 10_000;

/// For each address, when its first failure was and how many there have been.
#[derive(Default)]
pub struct Throttle(HashMap<IpAddr, (Instant, u32)>);

impl Throttle {
    pub fn is_closed(&self, from: IpAddr, now: Instant) -> bool {
        let failures = self.0.get(&self.key(from));
        failures.is_some_and(|&(since, count)| now < since + WINDOW && count >= MOST_FAILURES)
    }

    pub fn note_failure(&mut self, from: IpAddr, now: Instant) {
        self.0.retain(|_, (since, _)| now < *since + WINDOW);
        let (_, count) = self.0.entry(self.key(from)).or_insert((now, 0));
        *count += 1;
        if *count == MOST_FAILURES {
            tracing::warn!(%from, "{MOST_FAILURES} sign-ins have failed: refusing more for up to a minute");
        }
    }

    /// One IPv6 host has a whole /64. When the table is full, all newcomers count as one.
    fn key(&self, from: IpAddr) -> IpAddr {
        let key = match from.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        match self.0.len() < MOST_ADDRESSES || self.0.contains_key(&key) {
            true => key,
            false => Ipv6Addr::from_bits(u128::MAX).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_failures_close_that_host_alone_for_the_rest_of_the_minute() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let address = |text: &str| text.parse().unwrap();
        for number in 0..MOST_FAILURES {
            assert!(!throttle.is_closed(address("2001:db8::"), now));
            throttle.note_failure(address(&format!("2001:db8::{number}")), now);
        }
        assert!(throttle.is_closed(address("2001:db8::ffff"), now));
        assert!(!throttle.is_closed(address("2001:db8:0:1::"), now));
        assert!(!throttle.is_closed(address("2001:db8::"), now + WINDOW));
    }
}
