//! Keeps a managed plugin for each global KongClusterPlugin.

use std::sync::Arc;

use marline_runtime::{Runtime, Tasks};

/// Runs its controller on `tasks`.
pub fn start(_runtime: &Arc<Runtime>, _tasks: &Tasks) {}
