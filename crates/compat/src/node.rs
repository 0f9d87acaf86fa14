//! Where in a schema a walk stands.

use std::iter;

/// The step from a schema to one below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link<'a> {
    Root,
    Field(&'a str),
    /// To the items of a list.
    Item,
    /// To the values of a map.
    Entry,
}

/// A place in a schema, with what a walk knows about it and about each place above.
pub struct Node<'a, T> {
    pub parent: Option<&'a Node<'a, T>>,
    pub link: Link<'a>,
    pub here: T,
}

impl<'a, T> Node<'a, T> {
    pub fn root(here: T) -> Self {
        Self { parent: None, link: Link::Root, here }
    }

    pub fn child(&'a self, link: Link<'a>, here: T) -> Self {
        Self { parent: Some(self), link, here }
    }

    /// This node, then each above it.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |node| node.parent)
    }

    /// Whether this is the top-level field `name`, or below it.
    pub fn is_under(&self, name: &str) -> bool {
        self.lineage().any(|node| node.link == Link::Field(name) && node.parent.is_some_and(Self::is_root))
    }

    pub fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    /// The path in an object.
    pub fn path(&self) -> String {
        let above = self.parent.map(Self::path).unwrap_or_default();
        match self.link {
            Link::Root => above,
            Link::Field(name) => join(&above, name),
            Link::Item => above + "[*]",
            Link::Entry => join(&above, "*"),
        }
    }

    /// The path in the definition, from the root of the schema.
    pub fn location(&self) -> String {
        let above = self.parent.map(Self::location).unwrap_or_default();
        match self.link {
            Link::Root => above,
            Link::Field(name) => join(&(above + ".properties"), name),
            Link::Item => above + ".items",
            Link::Entry => above + ".additionalProperties",
        }
    }
}

/// The path of the field `name` of the object at `path`.
pub fn join(path: &str, name: &str) -> String {
    match path {
        _ if name.contains(['.', '[', ']']) => format!("{path}[{name}]"),
        "" => name.into(),
        _ => format!("{path}.{name}"),
    }
}
