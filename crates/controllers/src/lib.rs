//! One controller for each of Marline's own kinds.
