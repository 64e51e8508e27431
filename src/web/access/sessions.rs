//! The browsers that have signed in. Only digests are kept, so a copy of the store signs nobody in.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, User};

pub const LIFETIME: Duration = Duration::from_hours(12);
/// For each credential, so that none can crowd out another's.
const MAX_EACH: usize = 50;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SessionOwner {
    /// Looked up again at each request, so that revoking a token ends its sessions.
    Token(Fingerprint),
    /// By the OIDC provider, under the settings that have this digest.
    Vouched { user: User, settings: String },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Session {
    owner: SessionOwner,
    ends: Timestamp,
}

/// By the fingerprint of their id.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sessions(BTreeMap<Fingerprint, Session>);

impl Sessions {
    pub fn start(&mut self, id: &str, owner: SessionOwner, now: Timestamp) {
        let own = self.0.iter().filter(|(_, other)| other.owner == owner);
        if own.clone().count() >= MAX_EACH
            && let Some((&oldest, _)) = own.min_by_key(|(_, session)| session.ends)
        {
            self.0.remove(&oldest);
        }
        let ends = now.checked_add(LIFETIME).unwrap_or(now);
        self.0.insert(Fingerprint::of(id), Session { owner, ends });
    }

    pub fn find(&self, id: &str, now: Timestamp) -> Option<SessionOwner> {
        let session = self.0.get(&Fingerprint::of(id))?;
        (session.ends > now).then(|| session.owner.clone())
    }

    pub fn end(&mut self, id: &str) {
        self.0.remove(&Fingerprint::of(id));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// For good, so that a token which is put back does not bring them back.
    pub fn prune(&mut self, is_revoked: impl Fn(&SessionOwner) -> bool, now: Timestamp) {
        self.0
            .retain(|_, it| it.ends > now && !is_revoked(&it.owner));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_time_or_when_its_own_holder_has_too_many() {
        let (mut sessions, start) = (Sessions::default(), Timestamp::UNIX_EPOCH);
        let owner = |token| SessionOwner::Token(Fingerprint::of(token));
        sessions.start("other", owner("a"), start);
        for number in 0..=MAX_EACH {
            let now = start + Duration::from_secs(number as u64);
            sessions.start(&number.to_string(), owner("b"), now);
        }
        let lives = |id, now| sessions.find(id, now).is_some();
        assert_eq!(
            ["other", "0", "1"].map(|id| lives(id, start)),
            [true, false, true]
        );
        assert!(!lives("other", start + LIFETIME));
    }
}
