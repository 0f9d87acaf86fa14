//! Syncing global plugins to Kong's Admin API.
