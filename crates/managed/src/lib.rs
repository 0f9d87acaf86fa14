//! The one reconciler of all managed resources.
