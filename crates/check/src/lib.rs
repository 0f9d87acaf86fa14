//! Finds offline what the cluster would find later.
