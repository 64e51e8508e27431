//! The URL of an API server or a proxy.

use std::fmt;
use std::net::IpAddr;

use http::Uri;

use crate::model::cluster::ClusterError;

/// A URL with a scheme, a host and a valid port, and without credentials.
#[derive(Clone, Debug)]
pub struct Address {
    uri: Uri,
    port: u16,
}

impl Address {
    pub fn of_server(url: Option<&str>) -> Result<Self, ClusterError> {
        let problem = |text: &str| ClusterError::Configuration(text.to_owned());
        let url = url.ok_or_else(|| problem("the cluster's entry has no server"))?;
        match Self::parse(url, "https") {
            Some((address, _)) if matches!(address.scheme(), "http" | "https") => Ok(address),
            _ => Err(problem("the cluster's server is not an http or https URL")),
        }
    }

    /// The address, and the `user:password` that came with it.
    pub fn parse<'a>(url: &'a str, default_scheme: &str) -> Option<(Self, Option<&'a str>)> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or((default_scheme, url));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (userinfo, host_and_port) = match authority.rsplit_once('@') {
            Some((userinfo, rest)) => (Some(userinfo), rest),
            None => (None, authority),
        };
        let uri: Uri = format!("{scheme}://{host_and_port}/{path}").parse().ok()?;
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match (host_and_port.strip_prefix(host)?, uri.scheme_str()?) {
            ("", "http") => 80,
            ("", "https") => 443,
            ("", _) => 1080,
            _ => uri.port_u16()?,
        };
        Some((Self { uri, port }, userinfo))
    }

    pub fn scheme(&self) -> &str {
        self.uri.scheme_str().unwrap_or_default()
    }

    pub fn is_tls(&self) -> bool {
        self.scheme() == "https"
    }

    /// Without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.uri.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host().parse().ok()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn is_loopback(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost")
            || self.ip().is_some_and(|ip| ip.to_canonical().is_loopback())
    }

    /// With the port spelled out, for connectors that do not know the scheme's own.
    pub fn endpoint(&self) -> Uri {
        let explicit = format!("{}://{self}", self.scheme()).parse();
        explicit.unwrap_or_else(|_| self.uri.clone())
    }

    /// The URL of an API path. Rancher and the like serve each cluster under a prefix.
    pub fn join(&self, path: &Uri) -> Result<Uri, ClusterError> {
        let authority = self
            .uri
            .authority()
            .map_or("", |authority| authority.as_str());
        let prefix = self.uri.path().trim_end_matches('/');
        let url = format!("{}://{authority}{prefix}{path}", self.scheme());
        url.parse()
            .map_err(|error| ClusterError::Configuration(format!("cannot request {path}: {error}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uri.host().unwrap_or_default(), self.port)
    }
}
