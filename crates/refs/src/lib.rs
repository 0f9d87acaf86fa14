//! The reference graph: edges, consent, cycles and stamps.
