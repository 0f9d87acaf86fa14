//! A child process that outlives neither its handle nor this process.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use parking_lot::Mutex;
use rustix::process::{self, Pid, Signal};
use tokio::{process::ChildStdout, sync::oneshot};

type Job = Box<dyn FnOnce() + Send>;

/// The kernel sends the parent-death signal when the *thread* that forked ends, so all children are
/// forked by one thread that never does.
static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    thread::spawn(move || jobs.into_iter().for_each(|job| job()));
    sender
});

/// Dropping it kills and reaps the process.
#[derive(Debug)]
pub(crate) struct Process(Mutex<Child>);

impl Process {
    /// Starts `command` and returns its stdout, which must be drained. Its stderr can hold secrets, and
    /// is discarded.
    pub(crate) async fn spawn(mut command: Command) -> io::Result<(Self, ChildStdout)> {
        // In a group of its own, it is not stopped mid-apply by a signal meant for this process.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        die_with_parent(&mut command);

        let (sender, spawned) = oneshot::channel();
        // If the caller has gone, dropping the unsent result kills the child.
        let job = move || drop(sender.send(command.spawn().map(|child| Self(Mutex::new(child)))));
        SPAWNER.send(Box::new(job)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let mut process = spawned.await.map_err(io::Error::other)??;
        let stdout = process.0.get_mut().stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((process, ChildStdout::from_std(stdout)?))
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.lock().id()
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.0.lock().try_wait(), Ok(None))
    }

    /// Kills the process and the programs that it runs, and blocks for the moment that reaping takes.
    pub(crate) fn kill(&self) {
        let mut child = self.0.lock();
        // Once reaped, its id may belong to another process.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
            // It may have left its group.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[expect(unsafe_code, reason = "the signal can only be asked for between fork and exec")]
fn die_with_parent(command: &mut Command) {
    let parent = process::getpid();
    let ask = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // No signal comes for a parent that died between the fork and the line above.
        if process::getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: `ask` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(ask) };
}
