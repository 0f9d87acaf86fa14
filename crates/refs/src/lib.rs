//! The reference graph: edges, consent, cycles and stamps.
//!
//! A reference in a template, a `passwordSecretRef` and a `providerConfigRef` are all an [`Edge`] from
//! a consumer to what it needs. Kinds only say which edges they have; what follows from an edge is
//! decided here, once.

mod consent;
mod digest;
mod graph;
mod id;
mod input;
mod stamp;
mod upstream;
mod version;

pub use consent::{ALLOW_NAMESPACES, Grant, Grants};
pub use digest::DigestKey;
pub use graph::{Access, Edge, Graph, Origin};
pub use id::{Facet, Id, IdParts, Kind};
pub use input::{Input, Values};
pub use stamp::Stamp;
pub use upstream::Upstream;
pub use version::V1;
