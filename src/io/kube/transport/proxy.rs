//! Decides which proxy, if any, leads to a server. The rules are Go's, and so kubectl's.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use super::address::Address;
use crate::model::cluster::ClusterError;

/// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
#[derive(Clone, Default)]
pub struct ProxyVariables {
    https: Option<String>,
    http: Option<String>,
    exceptions: String,
}

impl ProxyVariables {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        Self {
            https: either_case("HTTPS_PROXY"),
            http: either_case("HTTP_PROXY"),
            exceptions: either_case("NO_PROXY").unwrap_or_default().to_lowercase(),
        }
    }

    /// The variable that applies, and its value.
    fn for_server(&self, server: &Address) -> Option<(&'static str, &str)> {
        let mut exceptions = self.exceptions.split(',').map(str::trim);
        if server.is_loopback() || exceptions.any(|exception| exempts(exception, server)) {
            None
        } else if server.is_tls() {
            Some(("HTTPS_PROXY", self.https.as_deref()?))
        } else {
            Some(("HTTP_PROXY", self.http.as_deref()?))
        }
    }
}

pub struct Proxy {
    pub address: Address,
    /// User and password.
    pub login: Option<(String, String)>,
}

impl Proxy {
    pub fn is_socks(&self) -> bool {
        matches!(self.address.scheme(), "socks5" | "socks5h")
    }

    fn parse(url: &str) -> Option<Self> {
        let (address, userinfo) = Address::parse(url, "http")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = userinfo.map(|userinfo| {
            let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
            (decode(user), decode(password))
        });
        let proxy = Self { address, login };
        (proxy.is_socks() || matches!(proxy.address.scheme(), "http" | "https")).then_some(proxy)
    }
}

/// The cluster's own `proxy-url` always applies. The variables apply only without one.
pub fn choose(
    server: &Address,
    proxy_url: Option<&str>,
    variables: &ProxyVariables,
) -> Result<Option<Proxy>, ClusterError> {
    let own = proxy_url.map(|url| ("proxy-url", url));
    let Some((setting, url)) = own.or_else(|| variables.for_server(server)) else {
        return Ok(None);
    };
    // The URL may hold a password, so it is not quoted.
    Proxy::parse(url).map(Some).ok_or_else(|| {
        ClusterError::Configuration(format!("{setting} is not an http, https or socks5 URL"))
    })
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(entry: &str, server: &Address) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return server.ip().is_some_and(|ip| network.contains(&ip));
    }
    if let Ok(ip) = entry.parse::<IpAddr>() {
        return server.ip() == Some(ip);
    }
    if let Ok(socket) = entry.parse::<SocketAddr>() {
        return server.ip() == Some(socket.ip()) && server.port() == socket.port();
    }
    let domain = match entry.split_once(':') {
        Some((domain, port)) if port.parse() == Ok(server.port()) => domain,
        Some(_) => return false,
        None => entry,
    };
    let host = server.host().to_lowercase();
    match domain.trim_start_matches('*') {
        "" => false,
        subdomains if subdomains.starts_with('.') => host.ends_with(subdomains),
        domain => host == domain || host.ends_with(&format!(".{domain}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, own: Option<&str>, no_proxy: &str) -> Option<String> {
        let variables = ProxyVariables::read(|name| match name {
            "HTTPS_PROXY" => Some("secure.test:3128".into()),
            "http_proxy" => Some("http://plain.test".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        });
        let server = Address::of_server(Some(server)).unwrap();
        let proxy = choose(&server, own, &variables).unwrap();
        proxy.map(|proxy| proxy.address.to_string())
    }

    #[test]
    fn the_servers_scheme_picks_the_variable() {
        assert_eq!(
            chosen("https://api.test", None, "").unwrap(),
            "secure.test:3128"
        );
        assert_eq!(
            chosen("http://api.test", None, "").unwrap(),
            "plain.test:80"
        );
    }

    #[test]
    fn only_proxy_url_applies_to_loopback_and_exceptions() {
        for server in ["localhost:6443", "127.0.0.2", "[::1]:6443"] {
            assert_eq!(chosen(server, None, ""), None);
            assert_eq!(
                chosen(server, Some("socks5://own.test"), "*").unwrap(),
                "own.test:1080"
            );
        }
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (entry, server, exempt) in [
            ("*", "192.0.2.1", true),
            ("other.test, Corp.TEST", "api.corp.test", true),
            ("corp.test", "corp.test", true),
            ("corp.test", "notcorp.test", false),
            (".corp.test", "corp.test", false),
            ("*.corp.test", "api.corp.test", true),
            ("corp.test:443", "api.corp.test", true),
            ("corp.test:443", "api.corp.test:6443", false),
            ("192.0.2.0/24", "192.0.2.7:6443", true),
            ("192.0.2.0/24", "198.51.100.7", false),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("2001:db8::1", "[2001:db8::1]", true),
            (",,", "api.test", false),
        ] {
            assert_eq!(
                chosen(server, None, entry).is_none(),
                exempt,
                "{entry} for {server}"
            );
        }
    }
}
