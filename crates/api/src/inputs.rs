//! The sources of one consumer at one moment, already authorised.

use std::{collections::HashMap, sync::Arc};

use marline_refs::{ALLOW_NAMESPACES, Id, Stamp};

use crate::{
    source::{Data, Source},
    status::{Problem, Reason},
};

/// Why a reference gives no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The source has not consented. Whether it exists is not told.
    NotGranted,
    /// The source does not exist.
    NoSource,
    /// The source lacks the key.
    NoKey,
    /// The source lies outside what this installation serves.
    OutOfScope,
}

impl Unresolved {
    /// The problem with a reference to `key` of `source`.
    pub fn problem(self, source: &Id, key: &str) -> Problem {
        match self {
            Self::NotGranted => Reason::NotGranted.because(format_args!(
                "{source} is not shared with this namespace; its owner can share it with the annotation \
                 {ALLOW_NAMESPACES}{}",
                if source.is_namespaced() { " or a ReferenceGrant" } else { "" }
            )),
            Self::NoSource => Reason::SourceNotFound.because(format_args!("{source} does not exist")),
            Self::NoKey => Reason::KeyNotFound.because(format_args!("{source} has no key '{key}'")),
            Self::OutOfScope => {
                let place =
                    if source.is_namespaced() { "in a namespace that" } else { "at cluster scope, which" };
                Reason::OutOfScope
                    .because(format_args!("{source} is {place} this installation does not serve"))
            }
        }
    }
}

/// What a consumer may read. This is the only way from a reference to a value.
#[derive(Default)]
pub struct Inputs(HashMap<Id, Result<Arc<Source>, Unresolved>>);

impl FromIterator<(Id, Result<Arc<Source>, Unresolved>)> for Inputs {
    fn from_iter<T: IntoIterator<Item = (Id, Result<Arc<Source>, Unresolved>)>>(sources: T) -> Self {
        Self(sources.into_iter().collect())
    }
}

impl Inputs {
    /// The value of `key` in `source`, which is recorded in `stamp`.
    pub fn value(&self, source: &Id, key: &str, stamp: &mut Stamp) -> Result<&[u8], Unresolved> {
        let (uid, values) = self.source(source)?;
        let value = values.get(key).ok_or(Unresolved::NoKey)?;
        stamp.record(source, uid, key, value);
        Ok(value)
    }

    /// All of `source`, for a consumer that needs its labels too. Nothing is stamped.
    pub fn get(&self, source: &Id) -> Result<Arc<Source>, Unresolved> {
        self.0.get(source).cloned().unwrap_or(Err(Unresolved::NoSource))
    }

    /// The keys of `source`.
    pub fn keys(&self, source: &Id) -> Result<impl Iterator<Item = &String> + use<'_>, Unresolved> {
        Ok(self.source(source)?.1.keys())
    }

    /// The UID and the values of `id`. The caller records what it uses of them in its stamp.
    pub(crate) fn source(&self, id: &Id) -> Result<(&str, &Data), Unresolved> {
        let source = self.0.get(id).ok_or(Unresolved::NoSource)?.as_ref().map_err(|why| *why)?;
        Ok((&source.meta.uid, source.values.as_ref().ok_or(Unresolved::NoSource)?))
    }
}

#[cfg(test)]
impl Inputs {
    /// Inputs with one Secret.
    pub(crate) fn of(namespace: &str, name: &str, values: &[(&str, &[u8])]) -> Self {
        let values = values.iter().map(|(key, value)| (key.to_string(), value.to_vec())).collect();
        let source = Source::new(Default::default(), "Opaque", values);
        Self::from_iter([(Id::secret(namespace, name), Ok(Arc::new(source)))])
    }
}
