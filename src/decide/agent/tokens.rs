//! The agents' tokens, as the store has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Hello;

/// For one cluster.
const MAX_TOKENS: usize = 4;

/// By cluster, oldest first. Only the first of each can have been used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens(BTreeMap<String, Vec<Token>>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Token {
    sha256: TokenHash,
    /// Of the first cluster that used it. Otherwise a copy in another cluster would be given this
    /// one's pools whenever it dialled first.
    uid: Option<String>,
}

/// A token is 256 random bits, so it needs neither salt nor a slow hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenHash(String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JoinError {
    #[error(
        "the hub has no such token for this cluster's name: `fleetwright agents add` gives one"
    )]
    UnknownToken,
    #[error(
        "this token was first used in a different cluster. If the cluster or its NodePool CRD was made anew, `fleetwright agents add` gives another"
    )]
    TokenOfOtherCluster,
    #[error("an agent in a different cluster is connected under this name")]
    NameInUse,
    #[error("agents of this name have joined too often in the last minute")]
    TooOften,
    #[error("the hub cannot use its store")]
    Store,
}

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(hex::encode(Sha256::digest(token)))
    }
}

impl Tokens {
    /// The earlier ones go on working until this one is used, so that a rotation has no gap.
    pub fn add(&mut self, cluster: &str, sha256: TokenHash) {
        let tokens = self.0.entry(cluster.into()).or_default();
        tokens.push(Token { sha256, uid: None });
        if tokens.len() > MAX_TOKENS {
            tokens.remove(1);
        }
    }

    pub fn revoke(&mut self, cluster: &str) {
        self.0.remove(cluster);
    }

    /// Each cluster, and how many it has.
    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(name, all)| (name.as_str(), all.len()))
    }

    pub fn has(&self, cluster: &str, hash: &TokenHash) -> bool {
        let mut tokens = self.0.get(cluster).into_iter().flatten();
        tokens.any(|it| it.sha256 == *hash)
    }

    /// Gives the tokens as they are once this one has been used, if that changes them.
    pub fn used(&self, hello: &Hello, hash: &TokenHash) -> Result<Option<Self>, JoinError> {
        let tokens = self.0.get(&hello.cluster).map_or(&[][..], Vec::as_slice);
        let position = tokens.iter().position(|it| it.sha256 == *hash);
        let mut left = tokens[position.ok_or(JoinError::UnknownToken)?..].to_vec();
        if left[0].uid.is_some() && left[0].uid != hello.uid {
            return Err(JoinError::TokenOfOtherCluster);
        }
        left[0].uid.clone_from(&hello.uid);
        Ok((left != tokens).then(|| {
            let mut next = self.clone();
            next.0.insert(hello.cluster.clone(), left);
            next
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(tokens: &mut Tokens, token: &str, cluster: &str, uid: &str) -> Result<(), JoinError> {
        let hello = Hello {
            cluster: cluster.into(),
            version: "1".into(),
            uid: Some(uid.to_owned()).filter(|it| !it.is_empty()),
            read_only: false,
        };
        if let Some(next) = tokens.used(&hello, &TokenHash::of(token))? {
            *tokens = next;
        }
        Ok(())
    }

    #[test]
    fn a_token_serves_one_name_and_the_first_cluster_that_uses_it() {
        let mut tokens = Tokens::default();
        tokens.add("edge", TokenHash::of("s3cr3t"));
        tokens.add("core", TokenHash::of("other"));
        assert_eq!(
            join(&mut tokens, "s3cr3t", "core", "x"),
            Err(JoinError::UnknownToken)
        );
        for uid in ["", "x", "x"] {
            assert_eq!(join(&mut tokens, "s3cr3t", "edge", uid), Ok(()));
        }
        for uid in ["y", ""] {
            assert_eq!(
                join(&mut tokens, "s3cr3t", "edge", uid),
                Err(JoinError::TokenOfOtherCluster)
            );
        }
        assert!(!serde_json::to_string(&tokens).unwrap().contains("s3cr3t"));
    }

    #[test]
    fn the_token_in_use_lasts_until_a_newer_one_is_used_or_all_are_revoked() {
        let mut tokens = Tokens::default();
        for number in 0..9 {
            tokens.add("edge", TokenHash::of(&number.to_string()));
            assert_eq!(join(&mut tokens, "0", "edge", "x"), Ok(()));
        }
        assert_eq!(Vec::from_iter(tokens.counts()), [("edge", MAX_TOKENS)]);
        assert_eq!(join(&mut tokens, "8", "edge", "rebuilt"), Ok(()));
        assert_eq!(
            join(&mut tokens, "0", "edge", "x"),
            Err(JoinError::UnknownToken)
        );
        tokens.revoke("edge");
        assert_eq!(
            join(&mut tokens, "8", "edge", "rebuilt"),
            Err(JoinError::UnknownToken)
        );
    }
}
