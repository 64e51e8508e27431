//! Requests of our own to a Git host, with the same authority and proxy as a fetch.

use std::error::Error;
use std::io;

use reqwest::{Certificate, Client, Proxy};
use rustls::CertificateError;
use url::Url;

use super::credentials::GitOptions;
use super::error::GitError;
use super::origin::Remote;
use super::settings;
use crate::io::outbound;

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
    match answer {
        Err(error) if is_untrusted(&error) => Err(GitError::Certificate(outbound::describe(error))),
        _ => Ok(()),
    }
}

/// Whether libgit2 would refuse the certificate too. Of the two, rustls is the stricter.
fn is_untrusted(error: &(dyn Error + 'static)) -> bool {
    use CertificateError::*;

    // An `io::Error` leaves the error that it wraps out of its sources.
    let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
    match (error.downcast_ref(), wrapped) {
        (Some(rustls::Error::InvalidCertificate(fault)), _) => match fault {
            // libgit2 also accepts a name that is only in the subject.
            NotValidForNameContext { presented, .. } => !presented.is_empty(),
            UnknownIssuer | BadSignature | ExpiredContext { .. } | NotValidYetContext { .. } => {
                true
            }
            _ => false,
        },
        (_, Some(wrapped)) => is_untrusted(wrapped),
        _ => error.source().is_some_and(is_untrusted),
    }
}
