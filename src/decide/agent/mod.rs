//! What an agent passes on to its API server, and which agents a hub lets in.

mod filter;
mod tokens;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use filter::RequestFilter;
pub use tokens::{JoinError, TokenHash, Tokens};

const MAX_NAME: usize = 253;
const MAX_WORD: usize = 64;

/// What an agent says of itself when it dials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub cluster: String,
    pub version: String,
    /// That of the NodePool CRD, which our roles can read.
    pub uid: String,
    #[serde(default)]
    pub read_only: bool,
}

impl Hello {
    /// These end up in the history and the metrics.
    pub fn is_well_formed(&self) -> bool {
        let is_word = |text: &String| {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || ".+-".contains(it);
            (1..=MAX_WORD).contains(&text.len()) && text.chars().all(is_plain)
        };
        is_cluster_name(&self.cluster) && is_word(&self.version) && is_word(&self.uid)
    }
}

pub fn is_cluster_name(name: &str) -> bool {
    !name.trim().is_empty() && name.len() <= MAX_NAME && !name.contains(char::is_control)
}
