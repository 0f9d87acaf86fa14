//! The certificate by which the stand-in passes for Azure.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{CertificateParams, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::{key_vault, login, resource_manager};

/// Serves Azure's host names under a fresh authority, whose certificate it writes to `authority_file`.
pub(super) fn acceptor(authority_file: &Path) -> Result<TlsAcceptor> {
    let authority = crate::authority::generate()?;
    fs::write(authority_file, authority.pem())?;

    let hosts = [login::HOST.into(), resource_manager::HOST.into(), format!("*.{}", key_vault::DOMAIN)];
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(hosts)?.signed_by(&key, &authority)?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    Ok(Arc::new(config).into())
}
