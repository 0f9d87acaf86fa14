//! Reads manifests as kubectl does, and knows where each value stands.
