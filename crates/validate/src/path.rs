//! Where in an object something is.

use std::fmt;

/// One step down into a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// A field of an object, or an entry of a map.
    Key(String),
    /// An item of a list.
    Index(usize),
}

/// The steps from the root of an object to one of its values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// The path through the fields `keys`.
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).into())).collect())
    }

    /// Whether this is the top-level field `key`, or below it.
    pub fn is_under(&self, key: &str) -> bool {
        matches!(self.0.first(), Some(Step::Key(first)) if first == key)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if key.is_empty() || !key.chars().all(is_plain) => write!(f, "[{key:?}]"),
            Step::Key(key) if position == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
        })
    }
}

/// A path that lives on the stack of a walk, so that an object without problems costs no allocation.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Root,
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    pub fn key<'a>(&'a self, key: &'a str) -> Trail<'a> {
        Trail::Key(self, key)
    }

    pub fn index(&self, index: usize) -> Trail<'_> {
        Trail::Index(self, index)
    }

    pub fn is_root(&self) -> bool {
        matches!(self, Self::Root)
    }

    pub fn path(&self) -> Path {
        let (mut path, step) = match *self {
            Self::Root => return Path::default(),
            Self::Key(parent, key) => (parent.path(), Step::Key(key.into())),
            Self::Index(parent, index) => (parent.path(), Step::Index(index)),
        };
        path.0.push(step);
        path
    }
}
