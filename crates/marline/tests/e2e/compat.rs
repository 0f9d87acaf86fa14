//! `marline crd` and the upgrade guard.
