//! Decides when a credential's source is asked again. The time is an argument.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Credential, Issued, Renewal};
use crate::cluster::ClusterError;

/// Covers a request's flight, and clocks that disagree.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
/// Even a credential that arrives expired is kept this long.
const SHORTEST_USE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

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
    /// has no access must not cost a plugin run for each request.
    pub fn refuse(&mut self, refused: &Credential, now: Timestamp) {
        let is_held = matches!(&self.answer, Some(Ok(held)) if **held == *refused);
        if is_held && self.refusals.is_over(now) {
            self.refusals.start(now);
            self.answer = None;
        }
    }

    fn accept(&mut self, issued: Issued, now: Timestamp) -> Arc<Credential> {
        self.failures = Pause::default();
        (self.ask_again, self.usable_until) = match issued.renewal {
            Renewal::OnRefusal => (None, None),
            Renewal::Every(period) => (Some(after(now, period)), None),
            Renewal::Before(expiry) => {
                let life = Duration::try_from(now.duration_until(expiry)).unwrap_or_default();
                let used_for = life.saturating_sub(EXPIRY_MARGIN).max(life / 2);
                (Some(after(now, used_for.max(SHORTEST_USE))), Some(expiry))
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
    length: Duration,
    ends: Option<Timestamp>,
}

impl Pause {
    fn is_over(&self, now: Timestamp) -> bool {
        self.ends.is_none_or(|ends| ends <= now)
    }

    fn start(&mut self, now: Timestamp) -> Timestamp {
        if self
            .ends
            .is_some_and(|ends| after(ends, LONGEST_PAUSE) < now)
        {
            self.length = Duration::ZERO;
        }
        self.length = (self.length * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        *self.ends.insert(after(now, self.length))
    }
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
