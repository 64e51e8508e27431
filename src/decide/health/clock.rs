//! The time, as the checks see it. It notes when the first of its answers will change, so that a hub
//! need not judge a quiet cluster again until then.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};

pub struct Clock {
    now: Timestamp,
    holds_until: Cell<Timestamp>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self {
            now,
            holds_until: Cell::new(Timestamp::MAX),
        }
    }

    /// Whatever is made of this may be out of date at once.
    pub fn now(&self) -> Timestamp {
        self.holds_until.set(self.now);
        self.now
    }

    /// Whether the time is longer ago than that.
    pub fn is_older(&self, time: Timestamp, limit: SignedDuration) -> bool {
        let is_older = self.now.duration_since(time) > limit;
        if let (false, Ok(turns)) = (is_older, time.checked_add(limit)) {
            self.holds_until.update(|earliest| earliest.min(turns));
        }
        is_older
    }

    /// Whether at most `limit` has passed. It sets no time to look again: the watch reports that.
    pub fn is_recent(&self, time: Timestamp, limit: SignedDuration) -> bool {
        self.now.duration_since(time) <= limit
    }

    /// Every answer so far stays the same up to this time.
    pub fn holds_until(&self) -> Timestamp {
        self.holds_until.get()
    }
}
