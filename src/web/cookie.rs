//! The hub's cookies. No script can read those that it sets, and no other site's form can send them.

use std::time::Duration;

use ::cookie::SameSite;
use http::{HeaderMap, HeaderName, header};

pub const SESSION: Cookie = Cookie("fleetwright-session", super::access::LIFETIME);
/// A sign-in that has gone to the OIDC provider.
pub const ATTEMPT: Cookie = Cookie("fleetwright-sign-in", Duration::from_mins(10));

/// The page's script sets this one, to an IANA name.
pub const TIME_ZONE: Cookie = Cookie("fleetwright-time-zone", Duration::ZERO);

/// Its name, and how long it lasts.
pub struct Cookie(&'static str, Duration);

impl Cookie {
    pub fn read(&self, headers: &HeaderMap) -> Option<String> {
        headers.get_all(header::COOKIE).iter().find_map(|line| {
            // Another program on the same host may have set one that is not ASCII.
            let all = ::cookie::Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()));
            let ours = all.flatten().find(|cookie| cookie.name() == self.0)?;
            Some(ours.value().to_owned())
        })
    }

    pub fn set(&self, value: &str, is_secure: bool) -> (HeaderName, String) {
        let cookie = ::cookie::Cookie::build((self.0, value))
            .path("/")
            .max_age(self.1.try_into().unwrap_or_default())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_secure);
        (header::SET_COOKIE, cookie.to_string())
    }

    pub fn clear(&self) -> (HeaderName, String) {
        Self(self.0, Duration::ZERO).set("", false)
    }
}
