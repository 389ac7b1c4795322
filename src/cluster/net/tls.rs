//! The settings of a TLS connection: whom to trust, and which certificate to show.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::ext::pkix::ExtendedKeyUsage;

use super::curves;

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
        Trust::Authorities(pem) => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Authorities::parse(pem)?))
        }
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(Arc::new(NoCheck)),
    };
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    let shown = SingleCertAndKey::from(parse_identity(identity)?);
    Ok(builder.with_client_cert_resolver(Arc::new(shown)))
}

fn provider() -> CryptoProvider {
    CryptoProvider { signature_verification_algorithms: curves::signature_algorithms(), ..curves::ring() }
}

/// Words for a certificate that rustls would describe with a list of bytes, or with the name of a constant.
pub fn explain_refusal(error: &std::io::Error) -> Option<&'static str> {
    let rustls::Error::InvalidCertificate(error) = error.get_ref()?.downcast_ref()? else { return None };
    match error {
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            Some("its certificate is signed with a key or a hash that hrtop cannot check")
        }
        CertificateError::Other(cause) if cause.to_string().contains("CaUsedAsEndEntity") => {
            Some("its certificate is marked as an authority (CA:TRUE), and is not one of those in the kubeconfig")
        }
        _ => None,
    }
}

/// The usual check, except that like kubectl it takes the server's own certificate for an authority.
#[derive(Debug)]
struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    fn parse(pem: &[u8]) -> anyhow::Result<Self> {
        // Like kubectl, pass over the certificates of a bundle that cannot be read.
        let certificates = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.clone());
        ensure!(!roots.is_empty(), "the certificate authority holds no PEM certificate");
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::new(provider())).build()?;
        Ok(Self { certificates, usual })
    }
}

/// All that is checked of any server's certificate, apart from who has signed it.
fn check_without_issuer(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), rustls::Error> {
    let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let content = certificate.tbs_certificate();
    if now.as_secs() < content.validity().not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > content.validity().not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    let purposes = content.get_extension::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
    if purposes.is_some_and(|(_, it)| !it.0.contains(&ID_KP_SERVER_AUTH) && !it.0.contains(&ANY_EXTENDED_KEY_USAGE)) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    verify_server_name(&ParsedCertificate::try_from(der)?, name)
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificates.contains(certificate) {
            return check_without_issuer(certificate, name, now).map(|()| ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(certificate, intermediates, name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// The certificate is for the server to judge. rustls's usual way in would parse it, and refuse X.509 version 1.
fn parse_identity(identity: &Identity) -> anyhow::Result<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&identity.certificate).flatten().collect();
    ensure!(!chain.is_empty(), "the client certificate is not a PEM certificate");
    // The parser's error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| anyhow!("the client key is not a PEM key"))?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key).or_else(|error| curves::p521_key(&key).ok_or(error));
    let key = key.context("the client key cannot be used")?;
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
