//! Checks an SSH server's key against a `known_hosts` file in OpenSSH's format.
//!
//! libgit2's own check reads one fixed file, ignores `@revoked`, and has one error for every case.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use regex::Regex;
use ring::hmac;
use sha2::{Digest, Sha256};

/// Why an SSH server is not trusted.
#[derive(Debug, thiserror::Error)]
pub enum HostKeyError {
    #[error("cannot read the known hosts in {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{host} offers the host key {key}; in {}, {fault}", file.display())]
    Untrusted {
        host: String,
        key: String,
        file: PathBuf,
        fault: Fault,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the host is unknown. Check that fingerprint, then add what `ssh-keyscan` prints")]
    Unknown,
    #[error("the host has only keys of other types. Add every key that `ssh-keyscan` prints")]
    OtherTypes,
    #[error("line {0} has another. The key has changed, or someone is intercepting the connection")]
    Changed(usize),
    #[error("line {0} marks that key as revoked")]
    Revoked(usize),
}

/// Checks `key`, in SSH's wire format, against `file` or else the user's own.
pub(super) fn verify(
    file: Option<&Path>,
    host: &str,
    port: u16,
    key: &[u8],
) -> Result<(), HostKeyError> {
    let given = file.is_some();
    let home = || std::env::home_dir().unwrap_or_else(|| "/".into());
    let file = file.map_or_else(|| home().join(".ssh/known_hosts"), PathBuf::from);
    let text = match fs::read(&file) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound && !given => Vec::new(),
        Err(cause) => return Err(HostKeyError::Unreadable { file, cause }),
    };
    let host = match port {
        22 => host.to_lowercase(),
        port => format!("[{}]:{port}", host.to_lowercase()),
    };
    judge(&String::from_utf8_lossy(&text), &host, key).map_err(|fault| HostKeyError::Untrusted {
        host,
        key: fingerprint(key),
        file,
        fault,
    })
}

fn judge(known_hosts: &str, host: &str, key: &[u8]) -> Result<(), Fault> {
    let lines = known_hosts.lines().zip(1..).filter_map(Line::parse);
    let lines = lines.filter(|line| line.covers(host));
    let (revoked, trusted): (Vec<_>, Vec<_>) = lines.partition(|line| line.revoked);
    if let Some(line) = revoked.iter().find(|line| line.key == key) {
        return Err(Fault::Revoked(line.number));
    }
    if trusted.iter().any(|line| line.key == key) {
        return Ok(());
    }
    match trusted.iter().find(|line| kind(&line.key) == kind(key)) {
        Some(line) => Err(Fault::Changed(line.number)),
        None if trusted.is_empty() => Err(Fault::Unknown),
        None => Err(Fault::OtherTypes),
    }
}

struct Line<'a> {
    number: usize,
    revoked: bool,
    hosts: &'a str,
    key: Vec<u8>,
}

impl<'a> Line<'a> {
    /// Nothing for a comment, a malformed line, or `@cert-authority`: libssh2 checks no certificate.
    fn parse((text, number): (&'a str, usize)) -> Option<Self> {
        let mut fields = text.split_whitespace().peekable();
        let revoked = fields.next_if_eq(&"@revoked").is_some();
        let hosts = fields.next_if(|hosts| !hosts.starts_with(['#', '@']))?;
        Some(Self {
            number,
            revoked,
            hosts,
            key: BASE64_STANDARD.decode(fields.nth(1)?).ok()?,
        })
    }

    fn covers(&self, host: &str) -> bool {
        if let Some(hashed) = self.hosts.strip_prefix("|1|") {
            return hash_matches(hashed, host).is_some();
        }
        let patterns = || self.hosts.split(',');
        let mut negated = patterns().filter_map(|pattern| pattern.strip_prefix('!'));
        patterns().any(|p| pattern_matches(p, host)) && !negated.any(|p| pattern_matches(p, host))
    }
}

fn hash_matches(hashed: &str, host: &str) -> Option<()> {
    let (salt, hash) = hashed.split_once('|')?;
    let decode = |text| BASE64_STANDARD.decode(text).ok();
    let salt = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &decode(salt)?);
    hmac::verify(&salt, host.as_bytes(), &decode(hash)?).ok()
}

fn pattern_matches(pattern: &str, host: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(host);
    }
    let pattern = regex::escape(&pattern.to_lowercase());
    let pattern = pattern.replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(host))
}

/// The type's name, with which every key starts.
fn kind(key: &[u8]) -> Option<&str> {
    let (length, rest) = key.split_first_chunk()?;
    str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()
}

/// As `ssh-keygen -l` prints it.
fn fingerprint(key: &[u8]) -> String {
    let digest = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key));
    format!("SHA256:{digest} ({})", kind(key).unwrap_or("unknown type"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(kind: &str, body: u8) -> Vec<u8> {
        [&[0, 0, 0, kind.len() as u8], kind.as_bytes(), &[body]].concat()
    }

    /// Judges key `A` of `git.test`. `B` is another of its type, and `R` is of another type.
    fn verdict(lines: &str) -> Result<(), Fault> {
        let field = |kind, body| format!("{kind} {}", BASE64_STANDARD.encode(key(kind, body)));
        let text = lines
            .replace("<A>", &field("ssh-ed25519", 1))
            .replace("<B>", &field("ssh-ed25519", 2))
            .replace("<R>", &field("ssh-rsa", 1));
        judge(&text, "git.test", &key("ssh-ed25519", 1))
    }

    #[test]
    fn a_listed_key_is_trusted() {
        for lines in [
            "git.test <A> a comment",
            "other.test,GIT.test\t<A>",
            "git.test <R>\ngit.test <B>\nbroken\ngit.test <A>",
            "*.te?t,!other.test <A>",
            "@revoked * <B>\ngit.test <A>",
        ] {
            assert_eq!(verdict(lines), Ok(()), "{lines}");
        }
    }

    #[test]
    fn each_way_to_distrust_a_key_has_its_own_fault() {
        for (lines, fault) in [
            ("", Fault::Unknown),
            ("#git.test,git.test <A>", Fault::Unknown),
            ("[git.test]:2222 <A>", Fault::Unknown),
            ("git.test.other,gitxtest,gi*.tes <A>", Fault::Unknown),
            ("*.test,!git.* <A>", Fault::Unknown),
            ("@cert-authority git.test <A>", Fault::Unknown),
            ("git.test <R>", Fault::OtherTypes),
            ("git.test <R>\ngit.test <B>", Fault::Changed(2)),
            ("git.test <A>\n\n@revoked * <A>", Fault::Revoked(3)),
        ] {
            assert_eq!(verdict(lines), Err(fault), "{lines}");
        }
    }
}
