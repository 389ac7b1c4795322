//! The settings of a TLS connection: whom to trust, and which certificate to show.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

/// What a server's certificate is checked against.
#[derive(Clone, PartialEq)]
pub enum Trust {
    /// The authorities of the operating system.
    System,
    /// Only these authorities, as PEM.
    Authorities(Vec<u8>),
    /// The user has turned the check off with `insecure-skip-tls-verify`.
    Anyone,
}

/// A client certificate and its key, as PEM.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub fn client_config(trust: &Trust, identity: Option<&Identity>) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions()?;
    let builder = match trust {
        Trust::System => builder.with_platform_verifier().context("the system's authorities cannot be read")?,
        Trust::Authorities(pem) => builder.with_root_certificates(parse_authorities(pem)?),
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(Arc::new(NoCheck)),
    };
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let shown = SingleCertAndKey::from(parse_identity(identity)?);
    Ok(builder.with_client_cert_resolver(Arc::new(shown)))
}

#[expect(deprecated, reason = "kube uses ring too, and a second provider would make its choice ambiguous")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn parse_authorities(pem: &[u8]) -> anyhow::Result<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    // Like kubectl, pass over the certificates of a bundle that cannot be read.
    authorities.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    ensure!(!authorities.is_empty(), "the certificate authority holds no PEM certificate");
    Ok(authorities)
}

/// The certificate is for the server to judge. rustls's usual way in would parse it, and refuse X.509 version 1.
fn parse_identity(identity: &Identity) -> anyhow::Result<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&identity.certificate).flatten().collect();
    ensure!(!chain.is_empty(), "the client certificate is not a PEM certificate");
    // The parser's error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| anyhow!("the client key is not a PEM key"))?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key).context("the client key cannot be used")?;
    Ok(CertifiedKey::new(chain, key))
}

#[derive(Debug)]
struct NoCheck;

impl ServerCertVerifier for NoCheck {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
