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
