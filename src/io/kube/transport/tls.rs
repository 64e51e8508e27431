//! Whom we trust, and the certificate that we show.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

use crate::io::kube::access::Cluster;
use crate::model::cluster::ClusterError;

type Verifier = Arc<dyn ServerCertVerifier>;

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| crate::io::outbound::cryptography().into());

/// Loaded once: it is large, and the same for every cluster.
static SYSTEM_TRUST: LazyLock<Result<Verifier, Error>> = LazyLock::new(|| {
    let verifier = rustls_platform_verifier::Verifier::new(PROVIDER.clone())?;
    Ok(Arc::new(verifier))
});

/// A client certificate with its key.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        let chain = certificates(chain).ok_or("the client certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the client key is missing, encrypted or not PEM")?;
        let key = (PROVIDER.key_provider.load_private_key(key)).map_err(
            |_| "the client key is not RSA (2048 bits or more), P-256, P-384 or Ed25519",
        )?;
        let certified = CertifiedKey::new(chain, key);
        // The check cannot read an X.509 v1 certificate, which OpenSSL makes and servers accept.
        if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err("the client key does not belong to the client certificate");
        }
        Ok(Self(Arc::new(certified)))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

/// Offers HTTP/2, and trusts what the cluster's entry says to.
pub fn for_server(
    cluster: &Cluster,
    identity: Option<&Identity>,
) -> Result<ClientConfig, ClusterError> {
    let verifier = match (cluster.authority()?, cluster.insecure_skip_tls_verify) {
        (None, false) => SYSTEM_TRUST.clone().map_err(unusable)?,
        (None, true) => Arc::new(TrustAnyone),
        (Some(pem), false) => trust_only(&pem)?,
        (Some(_), true) => {
            let problem = "insecure-skip-tls-verify cannot be set with a certificate-authority";
            return Err(ClusterError::Configuration(problem.into()));
        }
    };
    let mut config = config(verifier, identity)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Trusts the system's authorities and, as kubectl does, what is trusted for the cluster.
pub fn for_proxy(cluster: &Cluster) -> Result<ClientConfig, ClusterError> {
    let verifier: Verifier = match cluster.authority()?.as_deref().and_then(certificates) {
        Some(roots) => Arc::new(
            rustls_platform_verifier::Verifier::new_with_extra_roots(roots, PROVIDER.clone())
                .map_err(unusable)?,
        ),
        None if cluster.insecure_skip_tls_verify => Arc::new(TrustAnyone),
        None => SYSTEM_TRUST.clone().map_err(unusable)?,
    };
    config(verifier, None)
}

/// Why a certificate was not trusted, in plain words.
pub fn distrust(error: &CertificateError) -> String {
    match error {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "it is signed by an unknown authority".into()
        }
        CertificateError::ExpiredContext { .. } | CertificateError::Expired => {
            "it has expired".into()
        }
        CertificateError::NotValidYetContext { .. } | CertificateError::NotValidYet => {
            "it is not valid yet".into()
        }
        CertificateError::NotValidForNameContext { expected, .. } => {
            format!("it is not valid for the name {}", expected.to_str())
        }
        CertificateError::Other(cause) => format!("it is not a valid server certificate ({cause})"),
        other => other.to_string(),
    }
}

fn config(verifier: Verifier, identity: Option<&Identity>) -> Result<ClientConfig, ClusterError> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match identity {
        Some(Identity(key)) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key.clone())))
        }
        None => builder.with_no_client_auth(),
    };
    // A connection lasts for days, and the cache of sessions would cost every cluster memory.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config)
}

fn trust_only(pem: &[u8]) -> Result<Verifier, ClusterError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem).unwrap_or_default());
    match WebPkiServerVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).build() {
        Ok(verifier) => Ok(verifier),
        Err(_) => Err(ClusterError::Configuration(
            "the certificate-authority holds no PEM certificate".into(),
        )),
    }
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty())
}

fn unusable(error: Error) -> ClusterError {
    ClusterError::Configuration(format!("cannot set up TLS: {error}"))
}

/// `insecure-skip-tls-verify`.
#[derive(Debug)]
struct TrustAnyone;

impl ServerCertVerifier for TrustAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}
