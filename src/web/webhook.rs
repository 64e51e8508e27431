//! Checks that a push webhook comes from someone who has the secret.
//!
//! A webhook is only a trigger to fetch, so its body is never parsed, and a replay costs one fetch.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// How far from our clock a signed timestamp may be.
const TOLERANCE_SECONDS: u64 = 300;

/// Whose kind of proof a webhook carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    GitHub,
    GitLab,
    /// Or Forgejo.
    Gitea,
    Bitbucket,
    AzureDevOps,
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why a webhook is not believed. Safe to send back: none repeats anything from the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the hub's webhook secret is empty")]
    NoSecret,
    #[error("the request has no signature, token or password; set a secret on the webhook")]
    NoProof,
    #[error("the {0} header is missing or malformed")]
    Malformed(&'static str),
    #[error("the {0} header does not match the hub's webhook secret")]
    Mismatch(&'static str),
    #[error("the signed timestamp is more than {TOLERANCE_SECONDS} seconds from the hub's clock")]
    Stale,
}

enum Scheme {
    /// The body's HMAC in hex, after a prefix.
    Hex(&'static str),
    /// The secret itself.
    Token,
    /// The secret as the password of basic authentication, for any user.
    Basic,
    /// The HMAC of an id, a timestamp and the body.
    Timestamped,
}

/// In order, since Gitea also sends GitHub's header, and GitHub sends Bitbucket's with SHA-1.
const PROOFS: [(&str, Scheme, Sender); 7] = [
    ("X-Forgejo-Signature", Scheme::Hex(""), Sender::Gitea),
    ("X-Gitea-Signature", Scheme::Hex(""), Sender::Gitea),
    (
        "X-Hub-Signature-256",
        Scheme::Hex("sha256="),
        Sender::GitHub,
    ),
    ("X-Hub-Signature", Scheme::Hex("sha256="), Sender::Bitbucket),
    ("webhook-signature", Scheme::Timestamped, Sender::GitLab),
    ("X-Gitlab-Token", Scheme::Token, Sender::GitLab),
    ("Authorization", Scheme::Basic, Sender::AzureDevOps),
];

/// Accepts a request if any proof in it holds: GitLab can send two, made with different secrets.
/// Otherwise it gives the fault of the first. Comparisons take constant time.
pub fn verify(
    secret: &[u8],
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<Sender, Refusal> {
    if secret.is_empty() {
        return Err(Refusal::NoSecret);
    }
    let mut refusal = None;
    for (header, scheme, sender) in PROOFS {
        // Gitea sends empty headers when it has no secret.
        let Some(proof) = headers.get(header).filter(|proof| !proof.is_empty()) else {
            continue;
        };
        let proof = proof.as_bytes();
        let holds = match scheme {
            Scheme::Hex(prefix) => (proof.strip_prefix(prefix.as_bytes()))
                .and_then(|digits| hex::decode(digits).ok())
                .map(|tag| signs(secret, &[body], &[tag]))
                .ok_or(Refusal::Malformed(header)),
            Scheme::Token => Ok(is_secret(secret, proof)),
            Scheme::Basic => basic_password(proof)
                .map(|password| is_secret(secret, &password))
                .ok_or(Refusal::Malformed(header)),
            Scheme::Timestamped => timestamped(secret, proof, headers, body, now),
        };
        match holds {
            Ok(true) => return Ok(sender),
            Ok(false) => refusal.get_or_insert(Refusal::Mismatch(header)),
            Err(fault) => refusal.get_or_insert(fault),
        };
    }
    Err(refusal.unwrap_or(Refusal::NoProof))
}

/// Comparing digests hides the secret's length too.
fn is_secret(secret: &[u8], given: &[u8]) -> bool {
    Sha256::digest(given).ct_eq(&Sha256::digest(secret)).into()
}

fn basic_password(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = str::from_utf8(header).ok()?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let password = pair.splitn(2, |&byte| byte == b':').nth(1)?;
    scheme
        .eq_ignore_ascii_case("basic")
        .then(|| password.into())
}

fn timestamped(
    secret: &[u8],
    proof: &[u8],
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<bool, Refusal> {
    let text = |name| {
        let text = headers.get(name).and_then(|value| value.to_str().ok());
        text.ok_or(Refusal::Malformed(name))
    };
    let (id, timestamp) = (text("webhook-id")?, text("webhook-timestamp")?);
    let sent: i64 = (timestamp.parse()).map_err(|_| Refusal::Malformed("webhook-timestamp"))?;
    // While a key is being rotated, there is a signature for each.
    let tags: Vec<_> = (proof.split(|&byte| byte == b' '))
        .filter_map(|tag| BASE64_STANDARD.decode(tag.strip_prefix(b"v1,")?).ok())
        .collect();
    if tags.is_empty() {
        return Err(Refusal::Malformed("webhook-signature"));
    }
    let key = secret.strip_prefix(b"whsec_");
    let key = key.and_then(|key| BASE64_STANDARD.decode(key).ok());
    let message = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body];
    let signed = key.is_some_and(|key| !key.is_empty() && signs(&key, &message, &tags));
    if signed && now.as_second().abs_diff(sent) > TOLERANCE_SECONDS {
        return Err(Refusal::Stale);
    }
    Ok(signed)
}

/// Whether one of `tags` is the HMAC-SHA-256 of the parts of `message`.
fn signs(key: &[u8], message: &[&[u8]], tags: &[Vec<u8>]) -> bool {
    Hmac::<Sha256>::new_from_slice(key).is_ok_and(|mut mac| {
        message.iter().for_each(|part| mac.update(part));
        tags.iter().any(|tag| mac.clone().verify_slice(tag).is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    // The signatures come from Python's `hmac` module.
    const BODY: &str = r#"{"ref":"refs/heads/main"}"#;
    const SECRET: &str = "open sesame";
    const HEX: &str = "47bbc80c53e3db332336d0a869e18f29f1e2834d79092fb157e82313d05e61a8";
    const GITHUB: &str = "sha256=47bbc80c53e3db332336d0a869e18f29f1e2834d79092fb157e82313d05e61a8";
    const SHA1: &str = "sha1=43ed1aa0634d8f2afc922b8e9798f40bac032e10";
    const SIGNING_TOKEN: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
    const SIGNATURE: &str = "v1,MOkMvnX5owfqyzxUy9+cmoEzxvWRyJGDATtJC8TUoag=";
    const SENT: i64 = 1_700_000_000;

    type Headers<'a> = [(&'a str, &'a str)];

    fn check(secret: &str, headers: &Headers, body: &str, now: i64) -> Result<Sender, Refusal> {
        let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let headers = headers.iter().map(parse).collect();
        let now = Timestamp::from_second(now).unwrap();
        verify(secret.as_bytes(), &headers, body.as_bytes(), now)
    }

    fn signed<'a>(id: &'a str, timestamp: &'a str, signature: &'a str) -> [(&'a str, &'a str); 3] {
        [
            ("webhook-id", id),
            ("webhook-timestamp", timestamp),
            ("webhook-signature", signature),
        ]
    }

    #[test]
    fn a_signature_holds_only_for_its_secret_and_its_body() {
        for (header, proof, sender) in [
            ("X-Hub-Signature-256", GITHUB, Sender::GitHub),
            ("X-Hub-Signature", GITHUB, Sender::Bitbucket),
            ("X-Gitea-Signature", HEX, Sender::Gitea),
            ("X-Forgejo-Signature", HEX, Sender::Gitea),
        ] {
            let (headers, mismatch) = ([(header, proof)], Err(Refusal::Mismatch(header)));
            assert_eq!(check(SECRET, &headers, BODY, 0), Ok(sender));
            assert_eq!(check("another", &headers, BODY, 0), mismatch);
            assert_eq!(check(SECRET, &headers, "{}", 0), mismatch);
            let cut_short = [(header, &proof[..proof.len() - 2])];
            assert_eq!(check(SECRET, &cut_short, BODY, 0), mismatch);
        }
    }

    #[test]
    fn gitlabs_token_must_be_the_whole_secret() {
        let with = |token| check(SECRET, &[("X-Gitlab-Token", token)], "not JSON", 0);
        assert_eq!(with(SECRET), Ok(Sender::GitLab));
        assert_eq!(with("open"), Err(Refusal::Mismatch("X-Gitlab-Token")));
    }

    #[test]
    fn azure_devops_gives_the_secret_as_any_users_password() {
        let with = |scheme, pair| {
            let value = format!("{scheme} {}", BASE64_STANDARD.encode(pair));
            check("open:sesame", &[("Authorization", &value)], BODY, 0)
        };
        assert_eq!(with("Basic", "hooks:open:sesame"), Ok(Sender::AzureDevOps));
        assert_eq!(with("basic", ":open:sesame"), Ok(Sender::AzureDevOps));
        for pair in ["hooks:open", "hooks:", "open:sesame"] {
            assert_eq!(with("Basic", pair), Err(Refusal::Mismatch("Authorization")));
        }
        let malformed = Err(Refusal::Malformed("Authorization"));
        assert_eq!(with("Basic", "hooks"), malformed);
        assert_eq!(with("Bearer", "hooks:open:sesame"), malformed);
    }

    #[test]
    fn gitlabs_signature_covers_the_id_the_time_and_the_body() {
        let with = |id, time, body| check(SIGNING_TOKEN, &signed(id, time, SIGNATURE), body, SENT);
        let mismatch = Err(Refusal::Mismatch("webhook-signature"));
        assert_eq!(with("msg-1", "1700000000", BODY), Ok(Sender::GitLab));
        assert_eq!(with("msg-2", "1700000000", BODY), mismatch);
        assert_eq!(with("msg-1", "1700000001", BODY), mismatch);
        assert_eq!(with("msg-1", "1700000000", "{}"), mismatch);
        let malformed = Err(Refusal::Malformed("webhook-timestamp"));
        assert_eq!(with("msg-1", "noon", BODY), malformed);
    }

    #[test]
    fn gitlabs_signature_is_good_for_five_minutes_either_way() {
        let rotating = format!("v1,AAAA {SIGNATURE}");
        let headers = signed("msg-1", "1700000000", &rotating);
        let after = |seconds| check(SIGNING_TOKEN, &headers, BODY, SENT + seconds);
        assert_eq!([-300, 300].map(after), [Ok(Sender::GitLab); 2]);
        assert_eq!([-301, 301].map(after), [Err(Refusal::Stale); 2]);
    }

    #[test]
    fn one_good_proof_among_several_is_enough() {
        let github = [("X-Hub-Signature", SHA1), ("X-Hub-Signature-256", GITHUB)];
        assert_eq!(check(SECRET, &github, BODY, 0), Ok(Sender::GitHub));
        let gitea = [("X-Hub-Signature-256", GITHUB), ("X-Gitea-Signature", HEX)];
        assert_eq!(check(SECRET, &gitea, BODY, 0), Ok(Sender::Gitea));
        let mut gitlab = signed("msg-1", "1700000000", SIGNATURE).to_vec();
        gitlab.push(("X-Gitlab-Token", SECRET));
        assert_eq!(check(SECRET, &gitlab, BODY, SENT), Ok(Sender::GitLab));
    }

    #[test]
    fn no_proof_a_weak_one_or_an_empty_secret_is_refused() {
        let with = |header, proof| check(SECRET, &[(header, proof)], BODY, 0);
        assert_eq!(with("X-GitHub-Event", "push"), Err(Refusal::NoProof));
        assert_eq!(with("X-Gitea-Signature", ""), Err(Refusal::NoProof));
        let sha1 = with("X-Hub-Signature", SHA1);
        assert_eq!(sha1, Err(Refusal::Malformed("X-Hub-Signature")));
        let with_no_key = "70f408f0cf4971860f1ae76a84a59fed54c23b666a5c1069573bd17b46168283";
        let headers = [("X-Gitea-Signature", with_no_key)];
        assert_eq!(check("", &headers, BODY, 0), Err(Refusal::NoSecret));
    }
}
