//! Key stores and trust stores (RFC 7292), with the algorithms that OpenSSL 3 and current Java choose.
//!
//! The structure is written here because the libraries that write it draw their own salts, and would
//! give other bytes each time.

use std::num::NonZeroU32;

use aws_lc_rs::{
    cipher::{AES_256, EncryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey},
    digest::{SHA256, digest},
    encoding::AsDer,
    hmac, pbkdf2,
    signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair},
};
use minijinja::{Error, State, Value, value::Kwargs};
use yasna::{Tag, construct_der, models::ObjectIdentifier};

use super::{
    pem::{CERTIFICATE, PRIVATE_KEY, blocks},
    refuse, salt, text,
};

const ITERATIONS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
/// About what the two key derivations take.
const FUEL: u64 = 5_000;

const DATA: &[u64] = &[1, 2, 840, 113549, 1, 7, 1];
const SHROUDED_KEY_BAG: &[u64] = &[1, 2, 840, 113549, 1, 12, 10, 1, 2];
const CERTIFICATE_BAG: &[u64] = &[1, 2, 840, 113549, 1, 12, 10, 1, 3];
const X509_CERTIFICATE: &[u64] = &[1, 2, 840, 113549, 1, 9, 22, 1];
const FRIENDLY_NAME: &[u64] = &[1, 2, 840, 113549, 1, 9, 20];
const LOCAL_KEY_ID: &[u64] = &[1, 2, 840, 113549, 1, 9, 21];
/// Java ignores a certificate that has neither a key nor this attribute.
const TRUSTED_FOR: &[u64] = &[2, 16, 840, 1, 113894, 746875, 1, 1];
const ANY_USAGE: &[u64] = &[2, 5, 29, 37, 0];
const PBES2: &[u64] = &[1, 2, 840, 113549, 1, 5, 13];
const PBKDF2: &[u64] = &[1, 2, 840, 113549, 1, 5, 12];
const HMAC_SHA256: &[u64] = &[1, 2, 840, 113549, 2, 9];
const AES_256_CBC: &[u64] = &[2, 16, 840, 1, 101, 3, 4, 1, 42];
const DIGEST_SHA256: &[u64] = &[2, 16, 840, 1, 101, 3, 4, 2, 1];

type Der = Vec<u8>;

/// With `key`, a key store of that key and its chain. Without, a trust store of the certificates.
pub fn pkcs12(
    state: &mut State,
    certificates: &Value,
    password: &[Value],
    named: Kwargs,
) -> Result<Value, Error> {
    // An `Option` would take an undefined key for none, and give a trust store.
    let argument = |name| named.has(name).then(|| text(state, &named.get(name)?)).transpose();
    let (key, alias) = (argument("key")?, argument("alias")?);
    let password = match (password, argument("password")?) {
        ([password], None) => text(state, password)?,
        ([], Some(password)) => password,
        _ => return Err(refuse("pkcs12 takes a password, and by name a key and an alias")),
    };
    named.assert_all_used()?;
    state.consume_fuel(FUEL)?;
    let certificates = blocks(state, certificates, CERTIFICATE)?;
    let certificates: Vec<&[u8]> = certificates.iter().map(|block| block.contents()).collect();

    let bags = match key {
        Some(key) => {
            let key = Key::parse(state, &key.into())?;
            key_store(state, &key, &certificates, alias.as_deref().unwrap_or("certificate"), &password)?
        }
        None => trust_store(&certificates, alias.as_deref().unwrap_or("ca")),
    };
    let content = sequence([data(&sequence(bags))]);
    let salt = salt(state, &certificates);
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &mac_key(&password, &salt)), &content);
    let mac = sequence([sequence([oid(DIGEST_SHA256), null()]), octets(mac.as_ref())]);
    let mac = sequence([mac, octets(&salt), integer(ITERATIONS.get())]);
    Ok(super::string(&sequence([integer(3), data(&content), mac])))
}

struct Key {
    pkcs8: Der,
    /// As it stands in its certificate.
    public: Vec<u8>,
}

impl Key {
    fn parse(state: &State, pem: &Value) -> Result<Self, Error> {
        let [block] = &blocks(state, pem, PRIVATE_KEY)?[..] else {
            return Err(refuse("pkcs12: there is more than one private key"));
        };
        let der = block.contents();
        let key = |pkcs8: &[u8], public: &[u8]| Some(Self { pkcs8: pkcs8.to_vec(), public: public.to_vec() });
        let rsa = || {
            let pair = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).ok()?;
            key(pair.as_der().ok()?.as_ref(), pair.public_key().as_ref())
        };
        let ecdsa = |curve| {
            let pair = EcdsaKeyPair::from_private_key_der(curve, der).ok()?;
            key(pair.to_pkcs8v1().ok()?.as_ref(), pair.public_key().as_ref())
        };
        let ed25519 = || {
            let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok()?;
            key(pair.to_pkcs8v1().ok()?.as_ref(), pair.public_key().as_ref())
        };
        let curves = [
            &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
            &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
        ];
        rsa().or_else(|| curves.into_iter().find_map(ecdsa)).or_else(ed25519).ok_or_else(|| {
            refuse("pkcs12: the key must be unencrypted, and RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519")
        })
    }

    fn is_in(&self, certificate: &[u8]) -> bool {
        certificate.windows(self.public.len()).any(|window| window == self.public)
    }

    fn encrypt(&self, password: &str, salt: [u8; 16], iv: [u8; 16]) -> Option<Der> {
        let (mut secret, mut bytes) = ([0; 32], self.pkcs8.clone());
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, password.as_bytes(), &mut secret);
        let cipher =
            PaddedBlockEncryptingKey::cbc_pkcs7(UnboundCipherKey::new(&AES_256, &secret).ok()?).ok()?;
        cipher.less_safe_encrypt(&mut bytes, EncryptionContext::Iv128(iv.into())).ok()?;
        let derivation =
            sequence([octets(&salt), integer(ITERATIONS.get()), sequence([oid(HMAC_SHA256), null()])]);
        let scheme =
            sequence([sequence([oid(PBKDF2), derivation]), sequence([oid(AES_256_CBC), octets(&iv)])]);
        Some(sequence([sequence([oid(PBES2), scheme]), octets(&bytes)]))
    }
}

fn key_store(
    state: &mut State,
    key: &Key,
    certificates: &[&[u8]],
    alias: &str,
    password: &str,
) -> Result<Vec<Der>, Error> {
    let leaf = certificates.iter().find(|certificate| key.is_in(certificate));
    let leaf = leaf.ok_or_else(|| refuse("pkcs12: the key belongs to none of the certificates"))?;
    let entry = [name(alias), attribute(LOCAL_KEY_ID, octets(&digest(&SHA256, leaf).as_ref()[..20]))];
    // A private key cannot be guessed, so these salts cannot be foreseen.
    let encrypted = key.encrypt(password, salt(state, &[&key.pkcs8]), salt(state, &[&key.pkcs8]));
    let encrypted = encrypted.ok_or_else(|| refuse("pkcs12: the key cannot be encrypted"))?;
    let chain = distinct(certificates).filter(|certificate| certificate != leaf);
    let bags = [bag(SHROUDED_KEY_BAG, &encrypted, &entry), certificate_bag(leaf, &entry)];
    Ok(bags.into_iter().chain(chain.map(|certificate| certificate_bag(certificate, &[]))).collect())
}

fn trust_store(certificates: &[&[u8]], alias: &str) -> Vec<Der> {
    let trusted = |(index, certificate)| {
        let alias = if index == 0 { alias.to_owned() } else { format!("{alias}-{index}") };
        certificate_bag(certificate, &[name(&alias), attribute(TRUSTED_FOR, oid(ANY_USAGE))])
    };
    distinct(certificates).enumerate().map(trusted).collect()
}

/// `tls.crt` and `ca.crt` often share a certificate, and Java refuses a chain that repeats one.
fn distinct<'a>(certificates: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    let mut seen = std::collections::BTreeSet::new();
    certificates.iter().copied().filter(move |certificate| seen.insert(*certificate))
}

/// RFC 7292's appendix B.2, for a key as long as one digest.
fn mac_key(password: &str, salt: &[u8]) -> Vec<u8> {
    const BLOCK: usize = 64;
    const FOR_MAC: u8 = 3;
    let password: Vec<u8> = password.encode_utf16().chain([0]).flat_map(u16::to_be_bytes).collect();
    let mut key = vec![FOR_MAC; BLOCK];
    for part in [salt, &password] {
        key.extend(part.iter().cycle().take(part.len().next_multiple_of(BLOCK)));
    }
    (0..ITERATIONS.get()).fold(key, |key, _| digest(&SHA256, &key).as_ref().to_vec())
}

fn certificate_bag(certificate: &[u8], attributes: &[Der]) -> Der {
    bag(CERTIFICATE_BAG, &sequence([oid(X509_CERTIFICATE), explicit(&octets(certificate))]), attributes)
}

fn bag(r#type: &[u64], value: &[u8], attributes: &[Der]) -> Der {
    let attributes = (!attributes.is_empty()).then(|| set(attributes));
    sequence([oid(r#type), explicit(value)].into_iter().chain(attributes))
}

fn name(alias: &str) -> Der {
    attribute(FRIENDLY_NAME, construct_der(|writer| writer.write_bmp_string(alias)))
}

fn attribute(r#type: &[u64], value: Der) -> Der {
    sequence([oid(r#type), set(&[value])])
}

fn data(content: &[u8]) -> Der {
    sequence([oid(DATA), explicit(&octets(content))])
}

fn sequence(items: impl IntoIterator<Item = Der>) -> Der {
    construct_der(|writer| {
        writer.write_sequence(|writer| items.into_iter().for_each(|item| writer.next().write_der(&item)));
    })
}

fn set(items: &[Der]) -> Der {
    construct_der(|writer| {
        writer.write_set_of(|writer| items.iter().for_each(|item| writer.next().write_der(item)));
    })
}

fn explicit(inner: &[u8]) -> Der {
    construct_der(|writer| writer.write_tagged(Tag::context(0), |writer| writer.write_der(inner)))
}

fn oid(arcs: &[u64]) -> Der {
    construct_der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(arcs)))
}

fn octets(bytes: &[u8]) -> Der {
    construct_der(|writer| writer.write_bytes(bytes))
}

fn integer(number: u32) -> Der {
    construct_der(|writer| writer.write_u32(number))
}

fn null() -> Der {
    construct_der(|writer| writer.write_null())
}
