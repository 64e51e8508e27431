//! Requests of our own to a Git host, with the same authority and proxy as a fetch.

use reqwest::{Certificate, Client, Proxy};
use url::Url;

use super::credentials::GitOptions;
use super::error::GitError;
use super::origin::Remote;
use super::settings;
use crate::io::outbound;

/// What rustls says of a certificate that libgit2 would refuse too. Of the two, rustls is the stricter.
const REFUSALS: [&str; 4] = [
    "UnknownIssuer",
    "BadSignature",
    "certificate expired",
    "is only valid for",
];

pub(super) fn client(url: &Url, options: &GitOptions) -> Result<Client, String> {
    let mut builder = outbound::builder(url, settings::silence());
    if let Some(file) = &options.ca_file {
        let pem = std::fs::read(file).map_err(|error| error.to_string())?;
        builder = builder
            .tls_certs_merge(Certificate::from_pem_bundle(&pem).map_err(outbound::describe)?);
    }
    if let Some(proxy) = options.explicit_proxy(url) {
        builder = builder.proxy(Proxy::all(proxy).map_err(outbound::describe)?);
    }
    builder.build().map_err(outbound::describe)
}

pub(super) fn block_on<T>(request: impl Future<Output = T>) -> Result<T, GitError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| GitError::Thread(error.to_string()))?;
    Ok(runtime.block_on(request))
}

/// When libgit2 1.9 refuses a certificate behind a proxy, it uses freed memory and can hang for days.
pub(super) fn check_behind_proxy(remote: &Remote, options: &GitOptions) -> Result<(), GitError> {
    let Remote::Http { url, .. } = remote else {
        return Ok(());
    };
    let is_set = |name| std::env::var_os(name).is_some_and(|it| !it.is_empty());
    let has_proxy =
        options.proxy.is_some() || ["https_proxy", "HTTPS_PROXY"].into_iter().any(is_set);
    let Some(Ok(client)) = (has_proxy && url.scheme() == "https").then(|| client(url, options))
    else {
        return Ok(());
    };
    let answer = block_on(async { client.head(url.origin().ascii_serialization()).send().await })?;
    let is_untrusted = |cause: &String| REFUSALS.iter().any(|it| cause.contains(it));
    let refusal = answer.err().map(outbound::describe).filter(is_untrusted);
    refusal.map_or(Ok(()), |cause| Err(GitError::Certificate(cause)))
}
