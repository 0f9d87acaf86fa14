//! TLS that trusts no more than the provider does. These functions block.

use std::{env, path::Path, sync::Arc};

use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::setup::Setup;

/// What a server's certificate has to show.
pub enum Verify {
    Nothing,
    Issuer(RootCertStore),
    IssuerAndName(RootCertStore),
}

/// A client's certificate and key, in PEM.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub fn config(verify: Verify, identity: Option<Identity>) -> Option<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let lenient = |roots| Arc::new(AnyName { roots, algorithms });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
    let builder = match verify {
        Verify::Nothing => builder.dangerous().with_custom_certificate_verifier(lenient(None)),
        Verify::Issuer(roots) => builder.dangerous().with_custom_certificate_verifier(lenient(Some(roots))),
        Verify::IssuerAndName(roots) => builder.with_root_certificates(roots),
    };
    let Some(Identity { certificate, key }) = identity else { return Some(builder.with_no_client_auth()) };
    builder.with_client_auth_cert(certificates(&certificate), PrivateKeyDer::from_pem_slice(&key).ok()?).ok()
}

/// The authorities in `pem`, or else those that the provider's process takes for the system's.
pub fn roots(setup: &Setup, pem: Option<&[u8]>) -> Option<RootCertStore> {
    const VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
    let authorities = match (pem, VARIABLES.map(|name| setup.variable(name).map(Path::new))) {
        (Some(pem), _) => certificates(pem),
        // The library would follow the operator's own variables, which the provider does not get.
        (None, [None, None]) if VARIABLES.iter().any(|name| env::var_os(name).is_some()) => return None,
        (None, [None, None]) => rustls_native_certs::load_native_certs().certs,
        (None, [file, folder]) => rustls_native_certs::load_certs_from_paths(file, folder).certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    Some(roots)
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

/// Takes a certificate for any name, from one of `roots` if there are any.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    // A signature by a key that nobody vouches for proves nothing, and checking it would refuse old certificates.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
