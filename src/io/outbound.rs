//! HTTP calls to addresses that the operator gave us. Such an address can be a secret.

use std::error::Error;
use std::time::Duration;

use http::HeaderMap;
use http::header::RETRY_AFTER;
use jiff::Timestamp;
use reqwest::Client;
use reqwest::redirect::Policy;
use url::{Host, Url};

/// An `http` or `https` URL. The error does not repeat it.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected a URL that starts with http:// or https://")
}

/// A credential would cross the network unencrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("credentials are never sent over plain http, except to loopback: use https")]
pub struct PlainHttp;

/// Call this before sending a credential to `url`.
pub fn require_tls(url: &Url) -> Result<(), PlainHttp> {
    (url.scheme() == "https" || is_loopback(url))
        .then_some(())
        .ok_or(PlainHttp)
}

/// Whether `url` has a user or a password, which the client sends as basic authentication.
pub fn has_userinfo(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// A client for one address. It follows no redirect, which could take a credential elsewhere.
pub fn client(url: &Url, deadline: Duration) -> Result<Client, String> {
    builder(url, deadline).build().map_err(describe)
}

pub fn builder(url: &Url, deadline: Duration) -> reqwest::ClientBuilder {
    // This fails only if there is one already.
    cryptography().install_default().ok();
    let mut builder = Client::builder()
        .user_agent(concat!("fleetwright/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .timeout(deadline);
    if url.scheme() == "http" {
        // So that it works on a system with no certificates.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder
}

/// What every TLS connection of ours uses, but for Git's.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
)]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    // The first is offered in the handshake, and P-384 takes milliseconds.
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider
}

/// The innermost cause, which says the most and has no URL in it.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// How long `Retry-After` asks us to wait, in seconds or until a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let asked = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        Some(time_until(
            jiff::fmt::rfc2822::parse(asked).ok()?.timestamp(),
            now,
        ))
    };
    asked
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}

/// Zero for a time that has passed.
pub fn time_until(time: Timestamp, now: Timestamp) -> Duration {
    time.duration_since(now).try_into().unwrap_or_default()
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_needs_https_except_on_loopback() {
        let check = |text| require_tls(&parse_url(text).unwrap());
        for url in [
            "https://hub.example",
            "http://LOCALHOST:8080",
            "http://127.0.0.2",
            "http://[::1]:8080",
        ] {
            assert_eq!(check(url), Ok(()), "{url}");
        }
        for url in [
            "HTTP://hub.example:443",
            "http://10.0.0.1",
            "http://0.0.0.0",
            "http://hub.fleetwright.svc",
            "http://localhost.hub.example",
            "http://127.0.0.1.hub.example",
            "http://localhost@hub.example",
        ] {
            assert_eq!(check(url), Err(PlainHttp), "{url}");
        }
    }
}
