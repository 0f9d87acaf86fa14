//! A client for Terraform provider plugins.
