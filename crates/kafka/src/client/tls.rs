//! TLS as the settings ask for it.

use std::{io, sync::Arc};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        self, ClientConfig, DigitallySignedStruct, InconsistentKeys, NamedGroup, RootCertStore,
        SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
        sign::{CertifiedKey, SingleCertAndKey},
        version::{TLS12, TLS13},
    },
};

use crate::{
    error::{Error, Result},
    settings::Tls,
};

pub struct Connector {
    connector: TlsConnector,
    server_name: Option<String>,
}

impl Connector {
    pub fn new(tls: &Tls) -> Result<Self> {
        let provider = Arc::new(provider(tls)?);
        let versions =
            version(&tls.min_version, 0, "tls.minVersion")?..=version(&tls.max_version, 1, "tls.maxVersion")?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions([&TLS12, &TLS13].get(versions).unwrap_or_default())
            .map_err(|_| {
                Error::invalid("no version fits minVersion, maxVersion and cipherSuites").at("tls")
            })?;
        let builder = if tls.insecure_skip_verify {
            let anyone = Anyone(provider.signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(anyone))
        } else {
            builder.with_root_certificates(roots(tls)?)
        };
        let mut config = match identity(tls, &provider)? {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols =
            tls.next_protos.iter().filter(|name| !name.is_empty()).map(|name| name.clone().into()).collect();
        let server_name = Some(tls.server_name.clone()).filter(|name| !name.is_empty());
        Ok(Self { connector: Arc::new(config).into(), server_name })
    }

    pub async fn connect(&self, host: &str, tcp: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name =
            ServerName::try_from(self.server_name.as_deref().unwrap_or(host)).map_err(io::Error::other)?;
        self.connector.connect(name.to_owned(), tcp).await
    }
}

fn version(name: &str, default: usize, setting: &str) -> Result<usize> {
    let index = if name.is_empty() {
        Some(default)
    } else {
        ["TLS12", "TLS13"].iter().position(|known| *known == name)
    };
    index.ok_or_else(|| Error::invalid("it must be TLS12 or TLS13").at(setting))
}

/// Of the suites and curves that are listed, those that rustls has.
fn provider(tls: &Tls) -> Result<CryptoProvider> {
    let mut provider = crypto::aws_lc_rs::default_provider();
    if !tls.cipher_suites.is_empty() {
        let is_listed = |name: Option<&str>| tls.cipher_suites.iter().any(|listed| Some(&**listed) == name);
        provider.cipher_suites.retain(|suite| suite.tls13().is_some() || is_listed(suite.suite().as_str()));
    }
    if !tls.curve_preferences.is_empty() {
        let curves = [
            ("X25519", NamedGroup::X25519),
            ("P256", NamedGroup::secp256r1),
            ("P384", NamedGroup::secp384r1),
        ];
        let group = |name: &String| {
            let (_, wanted) = curves.iter().find(|(known, _)| known == name)?;
            provider.kx_groups.iter().find(|group| group.name() == *wanted).copied()
        };
        provider.kx_groups = tls.curve_preferences.iter().filter_map(group).collect();
        if provider.kx_groups.is_empty() {
            return Err(Error::invalid("list X25519, P256 or P384").at("tls.curvePreferences"));
        }
    }
    Ok(provider)
}

/// The system's authorities, and the given ones.
fn roots(tls: &Tls) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if !tls.ca.is_empty() {
        roots.add_parsable_certificates(certificates(&tls.ca, "the CA")?);
    }
    if !tls.ca_certificate_file.is_empty() {
        roots.add_parsable_certificates(certificates(&read(&tls.ca_certificate_file)?, "the CA file")?);
    }
    Ok(roots)
}

fn identity(tls: &Tls, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let (certificate, key) =
        match (&tls.client_certificate_path, tls.certificate.is_empty() && tls.key.is_empty()) {
            (None, true) => return Ok(None),
            (None, false) => (tls.certificate.clone(), tls.key.clone()),
            (Some(files), true) => (read(&files.cert_file)?, read(&files.key_file)?),
            (Some(_), false) => {
                return Err(invalid("give clientCertificateSecretRef or clientCertificatePath, not both"));
            }
        };
    let key = PrivateKeyDer::from_pem_slice(pem(&key))
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| invalid("the client key is not an unencrypted private key in PEM"))?;
    let identity = CertifiedKey::new(certificates(&certificate, "the client certificate")?, key);
    // Any other complaint is for the broker to make: it takes version 1 certificates, which rustls cannot read.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(invalid("the client key does not belong to the client certificate"))
        }
        _ => Ok(Some(identity)),
    }
}

fn certificates(text: &str, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem(text)).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or_else(|| invalid(&format!("{what} is not a certificate in PEM")))
}

fn pem(text: &str) -> &[u8] {
    text.trim_start_matches('\u{feff}').as_bytes()
}

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| invalid(&format!("cannot read {path}: {error}")))
}

fn invalid(cause: &str) -> Error {
    Error::invalid(cause).at("tls")
}

/// Takes any certificate, for `insecureSkipVerify`.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    // A signature by a key that nobody vouches for proves nothing, and checking it would refuse the
    // version 1 certificates that this setting is often there for.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
