//! The browsers that have signed in. They are kept in memory, so a restart signs all of them out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Fingerprint, User};

pub const LIFETIME: Duration = Duration::from_hours(12);
/// For each credential, so that none can crowd out another's.
const MAX_EACH: usize = 50;

#[derive(Clone, PartialEq)]
pub enum SessionOwner {
    /// Looked up again at each request, so that revoking a token ends its sessions.
    Token(Fingerprint),
    /// By the OIDC provider.
    Vouched(User),
}

struct Session {
    holder: SessionOwner,
    csrf: String,
    ends: Instant,
}

#[derive(Default)]
pub struct Sessions(HashMap<Fingerprint, Session>);

impl Sessions {
    pub fn start(&mut self, id: &str, holder: SessionOwner, csrf: String, now: Instant) {
        self.0.retain(|_, session| session.ends > now);
        let own = self.0.iter().filter(|(_, other)| other.holder == holder);
        if own.clone().count() >= MAX_EACH
            && let Some((&oldest, _)) = own.min_by_key(|(_, session)| session.ends)
        {
            self.0.remove(&oldest);
        }
        let ends = now + LIFETIME;
        self.0
            .insert(Fingerprint::of(id), Session { holder, csrf, ends });
    }

    /// Its holder, and its proof against forged requests.
    pub fn find(&self, id: &str, now: Instant) -> Option<(SessionOwner, String)> {
        let session = self.0.get(&Fingerprint::of(id))?;
        (session.ends > now).then(|| (session.holder.clone(), session.csrf.clone()))
    }

    pub fn end(&mut self, id: &str) {
        self.0.remove(&Fingerprint::of(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_time_or_when_its_own_holder_has_too_many() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let holder = |token| SessionOwner::Token(Fingerprint::of(token));
        sessions.start("other", holder("a"), String::new(), start);
        for number in 0..=MAX_EACH {
            let now = start + Duration::from_secs(number as u64);
            sessions.start(&number.to_string(), holder("b"), String::new(), now);
        }
        let lives = |id, now| sessions.find(id, now).is_some();
        assert_eq!(
            ["other", "0", "1"].map(|id| lives(id, start)),
            [true, false, true]
        );
        assert!(!lives("other", start + LIFETIME));
    }
}
