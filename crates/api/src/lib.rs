//! Marline's kinds, the provider mappings and each object's edges.
