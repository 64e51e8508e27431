//! The agents' tokens, as the store has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Hello;

/// For one cluster.
const MAX_TOKENS: usize = 4;

/// By the cluster's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens(BTreeMap<String, Entry>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    /// Oldest first. Only the first can have been used.
    sha256: Vec<TokenHash>,
    /// Of the first cluster that joined. Otherwise an agent that was installed in the wrong cluster
    /// would be given this one's pools whenever it dialled first.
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
        "a different cluster has joined under this name. If that was the wrong one, or has been rebuilt, run `fleetwright agents revoke`, and then `agents add`"
    )]
    OtherCluster,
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
        let tokens = &mut self.0.entry(cluster.into()).or_default().sha256;
        tokens.push(sha256);
        if tokens.len() > MAX_TOKENS {
            tokens.remove(1);
        }
    }

    /// Says whether it had any.
    pub fn revoke(&mut self, cluster: &str) -> bool {
        self.0.remove(cluster).is_some()
    }

    /// Each cluster, and how many it has.
    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0
            .iter()
            .map(|(name, all)| (name.as_str(), all.sha256.len()))
    }

    pub fn has(&self, cluster: &str, hash: &TokenHash) -> bool {
        self.0
            .get(cluster)
            .is_some_and(|it| it.sha256.contains(hash))
    }

    /// Gives the tokens as they are once this one has been used, if that changes them.
    pub fn used(&self, hello: &Hello, hash: &TokenHash) -> Result<Option<Self>, JoinError> {
        let entry = self.0.get(&hello.cluster).ok_or(JoinError::UnknownToken)?;
        let position = entry.sha256.iter().position(|it| it == hash);
        let left = Entry {
            sha256: entry.sha256[position.ok_or(JoinError::UnknownToken)?..].to_vec(),
            uid: Some(hello.uid.clone()),
        };
        if entry.uid.is_some() && entry.uid != left.uid {
            return Err(JoinError::OtherCluster);
        }
        Ok((left != *entry).then(|| {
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
            uid: uid.into(),
            read_only: false,
        };
        if let Some(next) = tokens.used(&hello, &TokenHash::of(token))? {
            *tokens = next;
        }
        Ok(())
    }

    #[test]
    fn a_token_serves_one_name_and_a_name_one_cluster_until_it_is_revoked() {
        let mut tokens = Tokens::default();
        tokens.add("edge", TokenHash::of("s3cr3t"));
        tokens.add("core", TokenHash::of("other"));
        assert_eq!(
            join(&mut tokens, "s3cr3t", "core", "x"),
            Err(JoinError::UnknownToken)
        );
        assert_eq!(join(&mut tokens, "s3cr3t", "edge", "x"), Ok(()));
        tokens.add("edge", TokenHash::of("next"));
        for token in ["s3cr3t", "next"] {
            assert_eq!(
                join(&mut tokens, token, "edge", "y"),
                Err(JoinError::OtherCluster)
            );
        }
        tokens.revoke("edge");
        tokens.add("edge", TokenHash::of("s3cr3t"));
        assert_eq!(join(&mut tokens, "s3cr3t", "edge", "y"), Ok(()));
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
        assert_eq!(join(&mut tokens, "8", "edge", "x"), Ok(()));
        assert_eq!(
            join(&mut tokens, "0", "edge", "x"),
            Err(JoinError::UnknownToken)
        );
        tokens.revoke("edge");
        assert_eq!(
            join(&mut tokens, "8", "edge", "x"),
            Err(JoinError::UnknownToken)
        );
    }
}
