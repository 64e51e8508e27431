//! Where the fleet repository is, and what its URL means.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::Url;

use super::error::GitError;
use super::rev::is_id;

/// Where the fleet is read from. Neither `Display` nor `Debug` shows credentials in the URL.
#[derive(Clone)]
pub enum Origin {
    /// A folder, as it is on disk.
    Folder(PathBuf),
    /// A commit of a Git repository.
    Git {
        /// A local path, or a `file://`, `http(s)://`, `ssh://` or `user@host:path` address.
        url: String,
        /// A branch, tag or commit id. The default branch if absent.
        rev: Option<String>,
        /// The folder that holds `fleet.yaml`. The root if absent.
        path: Option<String>,
    },
}

impl Origin {
    /// The default branch of the same repository, if this names a commit by its id.
    pub fn default_branch(&self) -> Option<Self> {
        match self.clone() {
            Self::Git {
                url,
                rev: Some(rev),
                path,
            } if is_id(&rev) => Some(Self::Git {
                url,
                rev: None,
                path,
            }),
            _ => None,
        }
    }

    /// The page of a commit on the forge. All but Bitbucket have it at this path.
    pub fn commit_url(&self, id: &str) -> Option<Url> {
        let mut url = self
            .web_url()
            .filter(|_| id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit()))?;
        let page = if url.host_str() == Some("bitbucket.org") {
            "commits"
        } else {
            "commit"
        };
        let path = format!(
            "{}/{page}/{id}",
            url.path().trim_end_matches('/').trim_end_matches(".git")
        );
        url.set_path(&path);
        url.set_query(None);
        Some(url)
    }

    /// The repository's web address, without credentials. A server that is reached over SSH is
    /// taken to serve HTTPS under the same name. `None` for what is on this machine.
    pub fn web_url(&self) -> Option<Url> {
        let Self::Git { url, .. } = self else {
            return None;
        };
        let ssh = match Address::parse(url).ok()? {
            Address::Local(_) => return None,
            Address::Remote(Remote::Http { url, .. }) => return Some(url),
            Address::Remote(Remote::Ssh { url, .. }) if url.contains("://") => url,
            Address::Remote(Remote::Ssh { url, .. }) => {
                let bracketed = url.strip_prefix('[').and_then(|it| it.split_once("]:"));
                let (server, path) = bracketed.or_else(|| url.split_once(':'))?;
                format!("ssh://{server}/{path}")
            }
        };
        let ssh = Url::parse(&ssh).ok()?;
        let host = match ssh.host_str()? {
            // These serve SSH on port 443.
            "ssh.github.com" => "github.com",
            "altssh.gitlab.com" => "gitlab.com",
            host => host,
        };
        Url::parse(&format!("https://{host}{}", ssh.path())).ok()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Git { url, rev, path } => {
                f.write_str(&redact(url))?;
                rev.iter().try_for_each(|rev| write!(f, " at {rev}"))?;
                path.iter().try_for_each(|path| write!(f, " in {path}"))
            }
        }
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Origin({self})")
    }
}

/// `url` without anything that may be a secret. It works on the text, as the URLs that most need
/// it are those that do not parse.
pub(super) fn redact(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    if scheme == "file://" || url.starts_with(['/', '.']) {
        return url.into();
    }
    let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#']).next().unwrap_or(place);
    // An SSH user is no secret. An HTTP user is often the token itself.
    if !user.is_empty() && !user.contains(':') && matches!(scheme, "" | "ssh://") {
        format!("{scheme}{user}@{place}")
    } else if user.contains('/') {
        format!("{scheme}***@{place}")
    } else {
        format!("{scheme}{place}")
    }
}

/// What a repository's URL points at.
#[derive(Debug)]
pub(super) enum Address {
    Local(PathBuf),
    Remote(Remote),
}

/// A repository on a server.
#[derive(Clone, Debug)]
pub(super) enum Remote {
    /// libgit2 is given `url`, which is free of the credentials that it came with.
    Http {
        url: Url,
        user: Option<SecretString>,
        password: Option<SecretString>,
    },
    Ssh {
        url: String,
        port: u16,
    },
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, GitError> {
        if !text.contains("://") {
            return Self::without_scheme(text);
        }
        let url = Url::parse(text).map_err(|error| GitError::BadUrl(error.to_string()))?;
        match url.scheme() {
            "file" => (url.to_file_path().map(Self::Local))
                .map_err(|()| bad("a file URL has three slashes, as in file:///srv/fleet.git")),
            "http" | "https" => Remote::http(url).map(Self::Remote),
            "ssh" if url.password().is_some() => Err(bad(NO_SSH_PASSWORD)),
            "ssh" => Ok(Self::Remote(Remote::Ssh {
                url: text.into(),
                port: url.port().unwrap_or(22),
            })),
            _ => Err(bad(
                "use https://, ssh://, user@host:path, file:// or a path",
            )),
        }
    }

    /// As for Git, a colon before any slash means SSH.
    fn without_scheme(text: &str) -> Result<Self, GitError> {
        match text.split_once(':') {
            _ if text.is_empty() => Err(bad("it is empty")),
            Some((host, _)) if host.contains('/') => Ok(Self::Local(text.into())),
            Some((host, path)) if !host.contains('@') && path.contains('@') => {
                Err(bad(NO_SSH_PASSWORD))
            }
            Some(_) => Ok(Self::Remote(Remote::Ssh {
                url: text.into(),
                port: bracketed_port(text).unwrap_or(22),
            })),
            None => Ok(Self::Local(text.into())),
        }
    }
}

/// The port of `[user@host:port]:path`.
fn bracketed_port(text: &str) -> Option<u16> {
    let (host, _) = text.strip_prefix('[')?.split_once("]:")?;
    host.split_once(':')?.1.parse().ok()
}

const NO_SSH_PASSWORD: &str = "SSH takes a key or an agent, not a password";

fn bad(why: &str) -> GitError {
    GitError::BadUrl(why.into())
}

impl Remote {
    fn http(mut url: Url) -> Result<Self, GitError> {
        // A password with a raw `/`, `?` or `#` would be taken for a host and sent as a path.
        if url.path().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(bad("percent-encode `@`, `?`, `#`, and `/` in a password"));
        }
        let secret = |text: &str| {
            let text = percent_decode_str(text).decode_utf8_lossy();
            (!text.is_empty()).then(|| SecretString::from(&*text))
        };
        let (user, password) = (secret(url.username()), url.password().and_then(secret));
        (url.set_password(None).and_then(|()| url.set_username("")))
            .map_err(|()| bad("it has no host"))?;
        Ok(Self::Http {
            url,
            user,
            password,
        })
    }

    pub fn url(&self) -> &str {
        match self {
            Self::Http { url, .. } => url.as_str(),
            Self::Ssh { url, .. } => url,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_a_url_are_never_shown() {
        for (url, shown) in [
            ("https://me:s3cret@git.test/a", "https://git.test/a"),
            ("https://s3cret@git.test/a", "https://git.test/a"),
            ("https://me:s3@cret@git.test/a", "https://git.test/a"),
            ("https://me:s3/cret@git.test/a", "https://***@git.test/a"),
            ("https://git.test/a?token=s3cret", "https://git.test/a"),
            ("ssh://me:s3cret@git.test/a", "ssh://git.test/a"),
            ("me:s3cret@git.test/a", "git.test/a"),
            ("ssh://git@git.test:2222/a", "ssh://git@git.test:2222/a"),
            ("git@git.test:acme/a.git", "git@git.test:acme/a.git"),
            ("/srv/a:b@c", "/srv/a:b@c"),
        ] {
            let origin = Origin::Git {
                url: url.into(),
                rev: Some("main".into()),
                path: None,
            };
            assert_eq!(origin.to_string(), format!("{shown} at main"));
            assert!(!format!("{origin:?} {:?}", Address::parse(url)).contains("s3"));
        }
    }

    #[test]
    fn addresses_are_told_apart_as_git_does() {
        let kind = |url| match Address::parse(url) {
            Ok(Address::Local(path)) => format!("path {}", path.display()),
            Ok(Address::Remote(Remote::Http { url, .. })) => url.into(),
            Ok(Address::Remote(Remote::Ssh { port, .. })) => format!("ssh {port}"),
            Err(_) => "refused".into(),
        };
        for (url, expected) in [
            ("../fleet", "path ../fleet"),
            ("./a:b", "path ./a:b"),
            ("file:///srv/my%20fleet", "path /srv/my fleet"),
            ("https://me:pw@git.test/a", "https://git.test/a"),
            ("git@git.test:a/b.git", "ssh 22"),
            ("git.test:a", "ssh 22"),
            ("ssh://git.test:2222/a", "ssh 2222"),
            ("https://me:12/34@git.test/a", "refused"),
            ("[git@git.test:2222]:a", "ssh 2222"),
            ("file://srv/fleet", "refused"),
            ("git://git.test/a", "refused"),
            ("", "refused"),
        ] {
            assert_eq!(kind(url), expected, "{url}");
        }
    }

    #[test]
    fn a_commit_links_to_its_forge_with_no_credential() {
        let id = "0123456789abcdef0123456789abcdef01234567";
        for (url, expected) in [
            (
                "https://me:s3cr3t@git.test/acme/fleet.git",
                "https://git.test/acme/fleet/commit/",
            ),
            (
                "git@github.com:acme/fleet.git",
                "https://github.com/acme/fleet/commit/",
            ),
            (
                "ssh://git@bitbucket.org/acme/fleet",
                "https://bitbucket.org/acme/fleet/commits/",
            ),
        ] {
            let origin = Origin::Git {
                url: url.into(),
                rev: None,
                path: None,
            };
            assert_eq!(
                origin.commit_url(id).unwrap().as_str(),
                format!("{expected}{id}")
            );
            assert_eq!(origin.commit_url(&format!("{id}-dirty")), None);
        }
    }
}
