//! Background tasks that the process cannot do without.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tracing::error;

/// Rust's own, for a panic in `main`.
const EXIT_CODE: i32 = 101;

/// Runs `task`, and ends the process if it panics. Otherwise its work would stop while the probes stay green.
pub fn vital(task: impl Future<Output = ()>) -> impl Future<Output = ()> {
    AssertUnwindSafe(task).catch_unwind().map(|outcome| {
        if outcome.is_err() {
            error!("exiting, since a background task has panicked");
            std::process::exit(EXIT_CODE);
        }
    })
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command};

    use super::*;
    use crate::Tasks;

    const IS_CHILD: &str = "MARLINE_TEST_PANIC";

    /// It runs itself again as a child, which would pass if it outlived the panic.
    #[tokio::test]
    async fn a_panic_in_a_task_ends_the_process() {
        if env::var_os(IS_CHILD).is_some() {
            let tasks = Tasks::default();
            tasks.spawn_until_stopped(async { panic!("a bug") });
            tokio::task::yield_now().await;
            return tasks.stop().await;
        }
        let mut child = Command::new(env::current_exe().unwrap());
        let child = child.arg("a_panic_in_a_task_ends_the_process").env(IS_CHILD, "1").output().unwrap();
        assert_eq!(child.status.code(), Some(EXIT_CODE));
        assert!(!String::from_utf8_lossy(&child.stdout).contains("test result"));
    }
}
