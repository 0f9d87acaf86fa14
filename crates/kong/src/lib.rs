//! Kong's plugin kinds, and how their configuration is resolved.
