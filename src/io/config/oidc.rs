//! The `oidc:` section.

use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::secret::Secrets;
use crate::io::outbound::{parse_url, require_tls};
use crate::repo::yaml::{Diagnostic, Located, Node};

#[derive(Debug)]
pub struct OidcSettings {
    /// As it was written, since the provider must name itself in just that way.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<SecretString>,
    pub hub_url: Url,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    pub operators: Vec<String>,
    pub viewers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Section {
    issuer: Located<String>,
    client_id: String,
    client_secret: Option<Node>,
    hub_url: Located<String>,
    scopes: Option<Vec<String>>,
    groups_claim: Option<String>,
    #[serde(default)]
    operators: Vec<String>,
    #[serde(default)]
    viewers: Vec<String>,
}

impl Section {
    pub fn read(self, secrets: &Secrets<'_>) -> Result<OidcSettings, Diagnostic> {
        https_url(&self.issuer)?;
        // The provider sends each authorization code there.
        let hub_url = https_url(&self.hub_url)?;
        if hub_url.path() != "/" {
            return Err(self
                .hub_url
                .error("the hub is served at the root of its host: leave out the path"));
        }
        if self.operators.is_empty() && self.viewers.is_empty() {
            return Err(self
                .issuer
                .error("nobody could sign in: list groups under `operators` or `viewers`"));
        }
        let mut scopes = self
            .scopes
            .unwrap_or_else(|| vec!["profile".into(), "email".into()]);
        scopes.retain(|scope| scope != "openid");
        let secret = self.client_secret.map(|node| secrets.read(&node));
        Ok(OidcSettings {
            issuer: self.issuer.into_inner(),
            client_id: self.client_id,
            client_secret: secret.transpose()?,
            hub_url,
            scopes,
            groups_claim: self.groups_claim.unwrap_or_else(|| "groups".into()),
            operators: self.operators,
            viewers: self.viewers,
        })
    }
}

fn https_url(text: &Located<String>) -> Result<Url, Diagnostic> {
    let url = parse_url(text).map_err(|why| text.error(why))?;
    require_tls(&url).map_err(|why| text.error(why.to_string()))?;
    Ok(url)
}
