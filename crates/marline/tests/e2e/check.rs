//! `marline check` and `marline render`.
