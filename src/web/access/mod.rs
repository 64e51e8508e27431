//! Who is calling, and what they may do.
//!
//! Failed sign-ins are not limited. Behind a proxy all callers share one address, so a limit would
//! let any of them lock out the rest; and a token is too long to guess.

mod claims;
mod oidc;
mod sessions;
mod tokens;

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::io::reload::Reloading;
use crate::io::store::Store;
pub use oidc::{Attempt, Oidc, OidcError};
pub use sessions::LIFETIME;
use sessions::{SessionOwner, Sessions};
use tokens::Tokens;

const DOCUMENT: &str = "sessions";
/// So that strangers cannot flood the log.
const WARN_EVERY: Duration = Duration::from_mins(1);

/// Each may do all that the one before it may.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
}

/// A person or a program whose credential has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub role: Role,
}

/// Whoever made a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Anyone on this machine, where the hub has no way to sign in.
    Local,
    Bearer(User),
    /// A browser. It sends its cookie for any site that asks, so a change needs `csrf` too.
    Session {
        user: User,
        csrf: String,
    },
}

impl Caller {
    pub fn user(&self) -> Option<&User> {
        match self {
            Self::Local => None,
            Self::Bearer(user) | Self::Session { user, .. } => Some(user),
        }
    }

    pub fn role(&self) -> Role {
        self.user().map_or(Role::Operator, |user| user.role)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignInError {
    #[error("the hub does not know this token")]
    UnknownToken,
    #[error("the hub's tokens file cannot be used, so no token is taken: see the hub's log")]
    NoTokens,
    #[error("the system gives no random numbers")]
    NoRandomness,
}

impl SignInError {
    pub fn status(self) -> StatusCode {
        match self {
            Self::UnknownToken => StatusCode::UNAUTHORIZED,
            Self::NoTokens | Self::NoRandomness => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// What is kept of a secret. Looking one up in a map gives nothing away by its timing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 32]);

impl Fingerprint {
    pub fn of(secret: &str) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

pub struct Access {
    tokens: Option<Reloading<Tokens>>,
    pub oidc: Option<Oidc>,
    sessions: Mutex<Sessions>,
    /// As the store has them. `None` until they have been read.
    stored: tokio::sync::Mutex<Option<Sessions>>,
    /// When an unknown token was last logged.
    warned: Mutex<Option<Instant>>,
}

impl Access {
    pub fn new(tokens_file: Option<&Path>, oidc: Option<Oidc>) -> Result<Self, String> {
        let open = |path: &Path| {
            Reloading::open(vec![path.into()], |files| Tokens::parse(&files.concat()))
        };
        Ok(Self {
            tokens: tokens_file.map(open).transpose()?,
            oidc,
            sessions: Mutex::default(),
            stored: Default::default(),
            warned: Mutex::default(),
        })
    }

    /// Whether there is no way to sign in, so that only this machine may be served.
    pub fn is_open(&self) -> bool {
        !self.has_tokens() && self.oidc.is_none()
    }

    pub fn has_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    pub fn by_token(&self, token: &str, from: IpAddr) -> Result<User, SignInError> {
        let user = self.owner_of(Fingerprint::of(token));
        if user == Err(SignInError::UnknownToken) {
            let mut warned = lock(&self.warned);
            if warned.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                *warned = Some(Instant::now());
                tracing::warn!(%from, "refused an unknown token (logged at most once a minute)");
            }
        }
        user
    }

    pub fn by_session(&self, id: &str) -> Option<Caller> {
        let owner = lock(&self.sessions).find(id, Timestamp::now())?;
        let user = self.user_of(&owner);
        if user == Err(SignInError::UnknownToken) {
            self.sign_out(id);
        }
        let csrf = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("csrf {id}")));
        Some(Caller::Session {
            user: user.ok()?,
            csrf,
        })
    }

    /// Reads the stored sessions once, and stores any change. The store reports its own faults.
    pub async fn store_sessions(&self, store: &Store) {
        let mut stored = self.stored.lock().await;
        if stored.is_none() {
            let Ok(document) = store.load(DOCUMENT).await else {
                return;
            };
            let read: Sessions = document
                .and_then(|it| serde_json::from_value(it).ok())
                .unwrap_or_default();
            lock(&self.sessions).merge(stored.insert(read).clone());
        }
        let present = {
            let mut sessions = lock(&self.sessions);
            sessions.prune(
                |it| self.user_of(it) == Err(SignInError::UnknownToken),
                Timestamp::now(),
            );
            sessions.clone()
        };
        if stored.as_ref() != Some(&present) && store.save(DOCUMENT, &present).await.is_ok() {
            *stored = Some(present);
        }
    }

    fn user_of(&self, owner: &SessionOwner) -> Result<User, SignInError> {
        match owner {
            SessionOwner::Token(token) => self.owner_of(*token),
            SessionOwner::Vouched { user, settings } if *settings == self.oidc_settings() => {
                Ok(user.clone())
            }
            SessionOwner::Vouched { .. } => Err(SignInError::UnknownToken),
        }
    }

    fn oidc_settings(&self) -> String {
        self.oidc.iter().map(Oidc::digest).collect()
    }

    /// Gives the new session's id.
    pub fn sign_in_with_token(&self, token: &str, from: IpAddr) -> Result<String, SignInError> {
        let user = self.by_token(token, from)?;
        self.start(&user, SessionOwner::Token(Fingerprint::of(token)))
    }

    /// Gives the new session's id.
    pub fn sign_in_vouched(&self, user: User) -> Result<String, SignInError> {
        self.start(
            &user,
            SessionOwner::Vouched {
                user: user.clone(),
                settings: self.oidc_settings(),
            },
        )
    }

    pub fn sign_out(&self, id: &str) {
        lock(&self.sessions).end(id);
    }

    fn start(&self, user: &User, holder: SessionOwner) -> Result<String, SignInError> {
        let id = random()?;
        lock(&self.sessions).start(&id, holder, Timestamp::now());
        tracing::info!(name = user.name, role = ?user.role, "signed in");
        Ok(id)
    }

    /// A file that has been spoilt may have been meant to revoke a token, so none is taken.
    fn owner_of(&self, token: Fingerprint) -> Result<User, SignInError> {
        let tokens = self.tokens.as_ref().ok_or(SignInError::UnknownToken)?.get();
        match tokens.fault {
            Some(_) => Err(SignInError::NoTokens),
            None => tokens
                .value
                .owner_of(token)
                .ok_or(SignInError::UnknownToken),
        }
    }
}

pub fn random() -> Result<String, SignInError> {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    let bytes = bytes.map_err(|_| SignInError::NoRandomness)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.expose()))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
