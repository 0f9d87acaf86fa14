//! Child processes that never outlive this one.

mod procfs;
mod spawner;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
pub use procfs::{Memory, is_running};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};
use tokio::time::{Instant, sleep, timeout_at};

use crate::eventually::{LIMIT, PERIOD};

/// Generous, because several servers may start at once on a small machine.
const START_LIMIT: Duration = Duration::from_secs(120);

/// A child in a process group of its own, with its output in a log file.
///
/// It is killed on drop, and by the kernel when this process dies. It belongs to no async runtime.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    last_signal: Signal,
}

impl Process {
    /// Starts `command`, appending its stdout and stderr to the file `log`.
    pub fn spawn(command: Command, log: &Path) -> Result<Self> {
        Self::spawn_ending_with(Signal::KILL, command, log)
    }

    /// Like [`spawn`](Self::spawn), for a program that must clean up: `last_signal` replaces SIGKILL on
    /// drop and when this process dies.
    pub(crate) fn spawn_ending_with(last_signal: Signal, mut command: Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let program = PathBuf::from(command.get_program());
        let child = spawner::spawn(command, last_signal)
            .with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self { child: Mutex::new(child), log: log.to_owned(), last_signal })
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that it has written to stdout and stderr.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("the log file is readable")).into_owned()
    }

    /// Its resident memory, without that of its children.
    ///
    /// # Panics
    ///
    /// If it has exited.
    pub fn resident(&self) -> Memory {
        procfs::resident(self.pid()).expect("the process is running")
    }

    /// How many files, sockets and pipes it has open.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).map_or(0, Iterator::count)
    }

    /// The ids of its running children.
    pub fn children(&self) -> Vec<u32> {
        procfs::children(self.pid())
    }

    /// Sends a signal to it alone, not to its children. Does nothing once it has exited.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Once a child is reaped, its id may be another process's.
        if let Ok(None) = child.try_wait() {
            kill_process(Pid::from_child(&child), signal).expect("a child can be signalled");
        }
    }

    /// Kills its children, as a crash of theirs would, and leaves it running.
    pub fn kill_children(&self) {
        self.signal_children(Signal::KILL);
    }

    /// Sends a signal to its children, and not to it.
    pub fn signal_children(&self, signal: Signal) {
        for pid in self.children().into_iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
            kill_process(pid, signal).ok();
        }
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("a child can be waited for")
    }

    /// Waits until it ends.
    ///
    /// # Panics
    ///
    /// If that takes more than 30 seconds.
    pub async fn wait(&self) -> ExitStatus {
        let deadline = Instant::now() + LIMIT;
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            assert!(Instant::now() < deadline, "process {} still runs after {LIMIT:?}", self.pid());
            sleep(PERIOD).await;
        }
    }

    /// Sends SIGTERM and [waits](Self::wait).
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait().await
    }

    /// Sends SIGKILL and [waits](Self::wait). Its children are left to their fate, as in a crash.
    pub async fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait().await;
    }

    /// Waits until `probe` succeeds. Fails with the end of the log if the process exits or takes too long.
    // The probe is no `AsyncFn`, because then the compiler could not prove the callers' futures `Send`.
    pub async fn ready<T, F: Future<Output = Result<T>>>(&self, probe: impl Fn() -> F) -> Result<T> {
        let deadline = Instant::now() + START_LIMIT;
        let reason = loop {
            if let Some(status) = self.exit_status() {
                break format!("it ended with {status}");
            }
            match timeout_at(deadline, probe()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(_)) if Instant::now() + PERIOD < deadline => sleep(PERIOD).await,
                Ok(Err(error)) => break format!("{error:#}"),
                Err(_) => break format!("no answer in {START_LIMIT:?}"),
            }
        };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        bail!("not ready: {reason}\n{} ends:\n{tail}", self.log.display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        if let Ok(None) = child.try_wait()
            && kill_process_group(Pid::from_child(child), self.last_signal).is_ok()
        {
            let _ = child.wait();
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;
    use crate::{Scratch, eventually};

    fn shell(script: &str, folder: &Path) -> Result<Process> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Process::spawn(command, &folder.join("log"))
    }

    #[tokio::test]
    async fn it_outlives_the_thread_that_started_it() -> Result<()> {
        let folder = Scratch::new()?;
        let script = "trap 'exit 7' TERM; echo trapped; while sleep 0.02; do :; done";
        let process = std::thread::scope(|scope| scope.spawn(|| shell(script, &folder)).join().unwrap())?;
        process.ready(async || process.log().find("trapped").context("no trap yet")).await?;

        let memory = process.resident();
        assert!(memory.now > memory.data && memory.data > 0 && memory.peak > 0, "{memory:?}");
        assert_eq!(process.terminate().await.code(), Some(7));
        Ok(())
    }

    #[tokio::test]
    async fn dropping_it_ends_its_children_too() -> Result<()> {
        let folder = Scratch::new()?;
        let process = shell("sleep 600 & wait", &folder)?;
        let child = process.ready(async || process.children().pop().context("no child yet")).await?;

        drop(process);

        eventually("the child to end", async || {
            ensure!(!is_running(child), "it still runs");
            Ok(())
        })
        .await;
        Ok(())
    }

    #[tokio::test]
    async fn an_early_exit_is_reported_with_the_log() -> Result<()> {
        let folder = Scratch::new()?;
        let process = shell("echo bad flag >&2; exit 3", &folder)?;

        let error = process.ready(async || None::<()>.context("no answer")).await.unwrap_err().to_string();

        assert!(error.contains("exit status: 3") && error.ends_with("bad flag"), "{error}");
        Ok(())
    }
}
