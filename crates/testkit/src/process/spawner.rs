//! Starts children that the kernel ends when this process dies.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use rustix::io::Errno;
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

/// The kernel sends the death signal when the spawning *thread* ends, and each test has a thread of its
/// own. So all children come from this one, which never ends.
static SPAWNER: LazyLock<Sender<(Command, Sender<io::Result<Child>>)>> = LazyLock::new(|| {
    let (requests, inbox) = channel::<(Command, Sender<_>)>();
    thread::spawn(move || {
        for (mut command, reply) in inbox {
            reply.send(command.spawn()).expect("the caller waits for its child");
        }
    });
    requests
});

/// Starts `command` in a new process group. It gets `death_signal` when this process dies.
#[allow(unsafe_code)]
pub(super) fn spawn(mut command: Command, death_signal: Signal) -> io::Result<Child> {
    let parent = getpid();
    let die_with_parent = move || {
        set_parent_process_death_signal(Some(death_signal))?;
        // A parent that died before the call above sends no signal.
        if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: the closure makes two system calls and neither allocates nor locks, so it may run between
    // fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
    command.process_group(0);

    let (reply, child) = channel();
    SPAWNER.send((command, reply)).expect("the spawner never ends");
    child.recv().expect("the spawner always answers")
}
