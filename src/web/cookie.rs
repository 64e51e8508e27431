//! The hub's two cookies. No script can read them, and no other site's form can send them.

use std::time::Duration;

use http::{HeaderMap, HeaderName, header};

pub const SESSION: Cookie = Cookie("fleetwright-session", super::access::LIFETIME);
/// A sign-in that has gone to the OIDC provider.
pub const ATTEMPT: Cookie = Cookie("fleetwright-sign-in", Duration::from_mins(10));

/// Its name, and how long it lasts.
pub struct Cookie(&'static str, Duration);

impl Cookie {
    pub fn read<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        // Another program on the same host may have set one that is not ASCII.
        let lines = headers.get_all(header::COOKIE).into_iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find_map(|(name, value)| (name == self.0).then_some(value))
    }

    pub fn set(&self, value: &str, is_secure: bool) -> (HeaderName, String) {
        let (name, seconds) = (self.0, self.1.as_secs());
        let secure = if is_secure { "; Secure" } else { "" };
        let line =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        (header::SET_COOKIE, line)
    }

    pub fn clear(&self) -> (HeaderName, String) {
        Self(self.0, Duration::ZERO).set("", false)
    }
}
