//! The `marline` binary against a real control plane, real providers and real databases.

mod lab;

mod adoption;
mod any_provider;
mod azure;
mod check;
mod commands;
mod compat;
mod configs;
mod consent;
mod faults;
mod install;
mod jinja;
mod kafka;
mod kong;
mod kong_sync;
mod limits;
mod observability;
mod operator;
mod order;
mod outputs;
mod probes;
mod providers;
mod references;
mod resources;
mod restore;
mod roles;
mod rotation;
mod rules;
mod secrecy;
mod slips;
mod stored;
mod templates;
mod workloads;
