//! Trades a GitHub App's private key for a token that can read one repository for an hour.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use reqwest::RequestBuilder;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::Url;

use super::credentials::{GitOptions, read_secret};
use super::error::GitError;
use super::https::{block_on, client};
use super::lock;
use crate::io::outbound;
use crate::model::humanize::shorten;

/// Longer than any fetch takes.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug)]
pub struct GitHubApp {
    id: String,
    key: PathBuf,
    api: Option<Url>,
    issued: Arc<Mutex<Option<(SecretString, Timestamp)>>>,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
    expires_at: Timestamp,
}

impl GitHubApp {
    /// `api` is needed only where it is not at the usual place for the repository's host.
    pub fn new(id: String, key: PathBuf, api: Option<Url>) -> Self {
        Self {
            id,
            key,
            api,
            issued: Arc::default(),
        }
    }

    /// Blocks while it asks for a new one.
    pub(super) fn token(
        &self,
        repository: &Url,
        options: &GitOptions,
    ) -> Result<SecretString, GitError> {
        let mut issued = lock(&self.issued);
        if let Some((token, expiry)) = &*issued
            && Timestamp::now().duration_until(*expiry) > MARGIN
        {
            return Ok(token.clone());
        }
        let proof = self.proof(Timestamp::now())?;
        let new = block_on(self.ask(repository, options, &proof))?.map_err(GitError::App)?;
        Ok(issued.insert((new.token.into(), new.expires_at)).0.clone())
    }

    /// After the server has refused the token.
    pub(super) fn forget(&self) {
        lock(&self.issued).take();
    }

    /// A JSON Web Token. GitHub asks that it be dated a minute back, and last ten at most.
    fn proof(&self, now: Timestamp) -> Result<String, GitError> {
        const WHAT: &str = "GitHub App key";
        let pem = read_secret(WHAT, &self.key)?;
        let claims =
            json!({"iss": self.id, "iat": now.as_second() - 60, "exp": now.as_second() + 480});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let signed = parts
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature =
            sign(pem.expose_secret(), &signed).ok_or_else(|| GitError::CredentialFile {
                what: WHAT,
                file: self.key.clone(),
                cause: "it is not an RSA private key in PEM".into(),
            })?;
        Ok(format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }

    async fn ask(
        &self,
        repository: &Url,
        options: &GitOptions,
        proof: &str,
    ) -> Result<Issued, String> {
        let api = self.api.clone().unwrap_or_else(|| github_api(repository));
        outbound::require_tls(&api).map_err(|error| error.to_string())?;
        let (client, api) = (client(&api, options)?, api.as_str().trim_end_matches('/'));
        let path = repository.path().trim_matches('/').trim_end_matches(".git");
        let find = client.get(format!("{api}/repos/{path}/installation"));
        let Installation { id } = call(find.bearer_auth(proof)).await?;
        let scope =
            json!({"repositories": [path.rsplit('/').next()], "permissions": {"contents": "read"}});
        let issue = client.post(format!("{api}/app/installations/{id}/access_tokens"));
        call(issue.bearer_auth(proof).json(&scope)).await
    }
}

fn sign(pem: &str, message: &str) -> Option<Vec<u8>> {
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
    let key = RsaKeyPair::from_der(key.secret_der())
        .or_else(|_| RsaKeyPair::from_pkcs8(key.secret_der()))
        .ok()?;
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message.as_bytes(),
        &mut signature,
    )
    .ok()?;
    Some(signature)
}

/// Where GitHub, or GitHub Enterprise, has the API for a repository.
pub fn github_api(repository: &Url) -> Url {
    let mut api = repository.clone();
    match repository
        .host_str()
        .filter(|host| *host == "github.com" || host.ends_with(".ghe.com"))
    {
        Some(host) => {
            api.set_path("");
            api.set_host(Some(&format!("api.{host}"))).ok();
        }
        None => api.set_path("/api/v3"),
    }
    api
}

async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, String> {
    let answer = request
        .header("accept", "application/vnd.github+json")
        .send()
        .await;
    let answer = answer.map_err(outbound::describe)?;
    match answer.status() {
        status if status.is_success() => {
            (answer.json().await).map_err(|_| "the answer is not GitHub's".into())
        }
        http::StatusCode::NOT_FOUND => {
            Err("the App is not installed on this repository (HTTP 404)".into())
        }
        status => {
            let body: serde_json::Value = answer.json().await.unwrap_or_default();
            Err(format!(
                "{status}: {}",
                shorten(body["message"].as_str().unwrap_or_default(), 200)
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_api_is_found_from_the_repositorys_host() {
        for (repository, api) in [
            (
                "https://github.com/acme/fleet.git",
                "https://api.github.com/",
            ),
            (
                "https://acme.ghe.com/acme/fleet",
                "https://api.acme.ghe.com/",
            ),
            (
                "https://git.example:8443/acme/fleet",
                "https://git.example:8443/api/v3",
            ),
        ] {
            assert_eq!(
                super::github_api(&repository.parse().unwrap()).as_str(),
                api
            );
        }
    }
}
