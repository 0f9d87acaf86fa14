//! The `marline` binary against a real control plane, real providers and real databases.

mod lab;

mod adoption;
mod any_provider;
mod azure;
mod commands;
mod configs;
mod consent;
mod operator;
mod outputs;
mod providers;
mod references;
mod resources;
mod roles;
mod secrecy;
mod templates;
