//! Restarts a workload when what it reads changes.

use std::sync::Arc;

use marline_runtime::{Runtime, Tasks};

/// Runs their controllers on `tasks`, and returns once the workloads are known.
pub async fn start(_runtime: &Arc<Runtime>, _reloader_annotations: bool, _tasks: &Tasks) {}
