//! Decides when a credential's source is asked again. The time is an argument.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Credential, Issued, Renewal};
use crate::model::backoff::Backoff;
use crate::model::cluster::ClusterError;

/// Covers a request's flight, and clocks that disagree.
pub const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
/// Even a credential that arrives expired is kept this long.
const MIN_USE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(120);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), MAX_PAUSE);

type Answer = Result<Arc<Credential>, ClusterError>;

/// The source's last answer, and how long it stands.
#[derive(Default)]
pub struct Cache {
    answer: Option<Answer>,
    ask_again: Option<Timestamp>,
    /// Until when the credential held can stand in for a renewal that fails.
    usable_until: Option<Timestamp>,
    failures: Pause,
    refusals: Pause,
}

impl Cache {
    /// `None` when the source must be asked.
    pub fn answer(&self, now: Timestamp) -> Option<Answer> {
        let stands = self.ask_again.is_none_or(|time| now < time);
        self.answer.clone().filter(|_| stands)
    }

    pub(super) fn store(&mut self, issued: Result<Issued, ClusterError>, now: Timestamp) -> Answer {
        let answer = match issued {
            Ok(issued) => Ok(self.accept(issued, now)),
            Err(error) => self.fall_back(error, now),
        };
        self.answer.insert(answer).clone()
    }

    /// Drops a credential that the server refused, unless that was done only lately: a user who
    /// has no access must not cost a plugin run for each request. Says whether it did.
    pub fn refuse(&mut self, refused: &Credential, now: Timestamp) -> bool {
        let is_held = matches!(&self.answer, Some(Ok(held)) if **held == *refused);
        let drops = is_held && self.refusals.is_over(now);
        if drops {
            self.refusals.start(now);
            self.answer = None;
        }
        drops
    }

    fn accept(&mut self, issued: Issued, now: Timestamp) -> Arc<Credential> {
        self.failures = Pause::default();
        (self.ask_again, self.usable_until) = match issued.renewal {
            Renewal::OnRefusal => (None, None),
            Renewal::Every(period) => (Some(after(now, period)), None),
            Renewal::Before(expiry) => {
                let life = Duration::try_from(now.duration_until(expiry)).unwrap_or_default();
                let used_for = life.saturating_sub(EXPIRY_MARGIN).max(life / 2);
                (Some(after(now, used_for.max(MIN_USE))), Some(expiry))
            }
        };
        Arc::new(issued.credential)
    }

    fn fall_back(&mut self, error: ClusterError, now: Timestamp) -> Answer {
        let pause_ends = self.failures.start(now);
        let usable_until = self.usable_until.unwrap_or(Timestamp::MAX);
        match self.answer.take() {
            Some(Ok(held)) if now < usable_until => {
                self.ask_again = Some(pause_ends.min(usable_until));
                Ok(held)
            }
            _ => {
                self.ask_again = Some(pause_ends);
                Err(error)
            }
        }
    }
}

/// A wait that doubles for as long as the trouble keeps coming back.
#[derive(Default)]
struct Pause {
    failures: u32,
    ends: Option<Timestamp>,
}

impl Pause {
    fn is_over(&self, now: Timestamp) -> bool {
        self.ends.is_none_or(|ends| ends <= now)
    }

    fn start(&mut self, now: Timestamp) -> Timestamp {
        if self.ends.is_some_and(|ends| after(ends, MAX_PAUSE) < now) {
            self.failures = 0;
        }
        self.failures += 1;
        *self.ends.insert(after(now, BACKOFF.delay(self.failures)))
    }
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::super::source::bearer;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn token(text: &str) -> Credential {
        Credential {
            authorization: bearer(text),
            identity: None,
        }
    }

    fn store(cache: &mut Cache, text: &str, renewal: Renewal, now: i64) {
        let credential = token(text);
        assert!(
            cache
                .store(
                    Ok(Issued {
                        credential,
                        renewal
                    }),
                    at(now)
                )
                .is_ok()
        );
    }

    fn asks_again_at(cache: &Cache) -> Option<i64> {
        (0..10_000).find(|&second| cache.answer(at(second)).is_none())
    }

    #[test]
    fn a_credential_is_renewed_before_it_expires_but_never_at_once() {
        for (renewal, expected) in [
            (Renewal::Before(at(900)), Some(840)),
            (Renewal::Before(at(30)), Some(15)),
            (Renewal::Before(at(-5)), Some(1)),
            (Renewal::Every(Duration::from_secs(60)), Some(60)),
            (Renewal::OnRefusal, None),
        ] {
            let mut cache = Cache::default();
            store(&mut cache, "a", renewal, 0);
            assert_eq!(asks_again_at(&cache), expected);
        }
    }

    #[test]
    fn a_failed_renewal_falls_back_only_until_expiry() {
        let mut cache = Cache::default();
        store(&mut cache, "a", Renewal::Before(at(900)), 0);
        assert!(
            cache
                .store(Err(ClusterError::Unauthorized), at(899))
                .is_ok()
        );
        assert_eq!(asks_again_at(&cache), Some(900));
        assert!(
            cache
                .store(Err(ClusterError::Unauthorized), at(900))
                .is_err()
        );
        assert!(matches!(cache.answer(at(901)), Some(Err(_))));
    }

    #[test]
    fn a_late_refusal_of_an_old_credential_leaves_the_new_one() {
        let mut cache = Cache::default();
        store(&mut cache, "new", Renewal::OnRefusal, 0);
        cache.refuse(&token("old"), at(0));
        assert_eq!(asks_again_at(&cache), None);
    }

    #[test]
    fn lasting_refusals_ask_the_source_ever_more_seldom() {
        let mut cache = Cache::default();
        store(&mut cache, "a", Renewal::OnRefusal, 0);
        let mut runs = Vec::new();
        for second in (0..400).chain(1000..1003) {
            cache.refuse(&token("a"), at(second));
            if cache.answer(at(second)).is_none() {
                runs.push(second);
                store(&mut cache, "a", Renewal::OnRefusal, second);
            }
        }
        assert_eq!(runs, [0, 2, 6, 14, 30, 62, 126, 246, 366, 1000, 1002]);
    }
}
