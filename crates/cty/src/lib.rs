//! Terraform's types, values and schemas.
