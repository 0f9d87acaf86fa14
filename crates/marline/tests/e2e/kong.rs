//! Kong's kinds.
