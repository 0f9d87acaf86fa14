//! `spec.sources` and `spec.render`.
