//! The `commitStatus:` section.

use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::secret::Secrets;
use crate::commit_status::{Forge, ForgeKind, Settings};
use crate::outbound::parse_url;
use crate::yaml::{Diagnostic, Located, Node};

/// What GitLab can store.
const LONGEST_CONTEXT: usize = 255;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Section {
    #[serde(rename = "type")]
    kind: Located<ForgeKind>,
    api_url: Option<Located<String>>,
    /// GitLab's can be a number.
    repository: Node,
    token: Node,
    context: Option<Located<String>>,
    dashboard_url: Option<Located<String>>,
}

impl Section {
    /// `dashboard` is the link that alerts have, which serves here unless another is given.
    pub fn read(self, secrets: &Secrets<'_>, dashboard: Option<&Url>) -> Result<Forge, Diagnostic> {
        let kind = *self.kind;
        let url = |text: &Located<String>| parse_url(text).map_err(|why| text.error(why));
        let api = match (&self.api_url, kind.public_api()) {
            (Some(given), _) => url(given)?,
            (None, Some(public)) => parse_url(public).map_err(|why| self.kind.error(why))?,
            (None, None) => return Err(self.kind.error("this type needs an `apiUrl`")),
        };
        let repository = (self.repository.as_str())
            .map_or_else(|| self.repository.to_json().to_string(), Into::into);
        (kind.check_repository(&repository)).map_err(|why| self.repository.error(why))?;
        let credential = kind.credential(secrets.read(&self.token)?.expose_secret());
        let context = match self.context {
            Some(name) if name.trim().is_empty() || name.chars().count() > LONGEST_CONTEXT => {
                return Err(name.error(format!("a context has 1 to {LONGEST_CONTEXT} characters")));
            }
            name => name.map_or("fleetwright".into(), Located::into_inner),
        };
        let link = self.dashboard_url.as_ref().map(url).transpose()?;
        let forge = Forge::new(Settings {
            kind,
            api,
            repository,
            credential: credential
                .ok_or_else(|| self.token.error("a token must fit on one line"))?,
            context,
            dashboard: link.or(dashboard.cloned()),
        });
        forge.map_err(|why| self.kind.error(why))
    }
}
