//! The template language of TemplatedSecret.
