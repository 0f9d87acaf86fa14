//! Throwaway certificate authorities.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A fresh self-signed authority.
pub(crate) fn generate() -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Marline lab");
    Ok(CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?)
}

/// A certificate for `name` that is also good for 127.0.0.1 and kafka.test, and its key, in PEM.
pub(crate) fn issue(authority: &CertifiedIssuer<KeyPair>, name: &str) -> Result<(String, String)> {
    let (mut certificate, key) = (
        CertificateParams::new(["127.0.0.1".into(), "kafka.test".into()])?,
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
    );
    certificate.distinguished_name.push(DnType::CommonName, name);
    Ok((certificate.signed_by(&key, authority)?.pem(), key.serialize_pem()))
}
