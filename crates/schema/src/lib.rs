//! Custom resource definitions made from provider schemas.
