//! The lab's certificate authority.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto};

use crate::User;

/// As in k3s. The library's default, P-384, is far slower to verify than what clusters use.
static ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

/// A certificate and its private key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The key, as PEM.
    pub key: String,
}

pub(crate) struct Pki {
    pub ca: String,
    /// Serves for every API server and proxy, since all are on loopback.
    pub server: Identity,
    pub product: Identity,
}

impl Pki {
    pub fn generate() -> Result<Self> {
        let mut authority = subject("fleetwright-lab", &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate_for(ALGORITHM)?;
        let ca = authority.self_signed(&key)?.pem();
        let issuer = Issuer::new(authority, key);
        let issue = |mut params: CertificateParams, purpose| -> Result<Identity> {
            params.extended_key_usages.push(purpose);
            let key = KeyPair::generate_for(ALGORITHM)?;
            let certificate = params.signed_by(&key, &issuer)?.pem();
            Ok(Identity {
                certificate,
                key: key.serialize_pem(),
            })
        };

        let server = subject("kube-apiserver", &["127.0.0.1", "localhost"])?;
        let mut product = subject(User::Product.name(), &[])?;
        product
            .distinguished_name
            .push(DnType::OrganizationName, User::Product.group());
        Ok(Self {
            ca,
            server: issue(server, ExtendedKeyUsagePurpose::ServerAuth)?,
            product: issue(product, ExtendedKeyUsagePurpose::ClientAuth)?,
        })
    }

    /// Offers HTTP/2 and HTTP/1.1.
    pub fn acceptor(&self) -> Result<tokio_rustls::TlsAcceptor> {
        let mut tls = self.server_config()?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(tls).into())
    }

    pub fn server_config(&self) -> Result<ServerConfig> {
        let certificate = CertificateDer::from_pem_slice(self.server.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.server.key.as_bytes())?;
        Ok(ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?)
    }
}

/// Trusts `ca` and nothing else.
pub(crate) fn client_config(ca: Option<&str>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if let Some(ca) = ca {
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
    }
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn subject(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(|&host| host.to_owned()).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

#[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
fn provider() -> Arc<crypto::CryptoProvider> {
    // An API server takes the client's X25519 key share. With P-384, rustls would ask for another.
    Arc::new(crypto::CryptoProvider {
        kx_groups: vec![crypto::ring::kx_group::X25519],
        ..crypto::ring::default_provider()
    })
}
