//! ReferenceRules on other controllers' kinds.
