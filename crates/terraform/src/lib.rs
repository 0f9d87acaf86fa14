//! The driver for Terraform and OpenTofu providers.
