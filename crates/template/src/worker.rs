//! Runs Jinja in a child process whose memory and time the kernel limits.
//!
//! Fuel ends most runaway templates, but not all: comparing two lists that each hold themselves twice
//! is one step, and dropping a deeply nested one overflows the stack. Here that costs only the child.

use std::{
    io::{self, BufReader, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
};

use rustix::process::{self, DumpableBehavior, Resource, Rlimit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::jinja::{Cause, Engine, Error, Job, Quick, Rendered};

const MEMORY_MIB: u64 = 64;
const STACK_MIB: u64 = 8;
/// Processor time for one job. A busy machine does not make a template invalid.
const SECONDS: i32 = 5;
/// The exit code of a Rust program that panicked.
const PANICKED: i32 = 101;

/// An engine for templates that anyone may have written. It blocks.
///
/// It starts this program again as `marline worker`, which must call [`serve`], when a job first needs
/// it, and keeps that process until it dies or this is dropped.
#[derive(Default)]
pub struct Worker(Option<Process>);

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// If the process dies now, this key is to blame.
    Started(String),
    Done(Result<Rendered, Error>),
}

impl Engine for Worker {
    fn run(&mut self, job: &Job) -> Result<Rendered, Error> {
        match Quick.run(job) {
            Err(Error { cause: Cause::NotRun(_), .. }) => {}
            done => return done,
        }
        let not_run = |error| job.error(Cause::NotRun(format!("the template worker cannot be run: {error}")));
        loop {
            let is_fresh = self.0.is_none();
            let mut process = self.0.take().map_or_else(Process::start, Ok).map_err(not_run)?;
            let mut key = None;
            if let Ok(done) = process.ask(job, &mut key) {
                self.0 = Some(process);
                return done;
            }
            let status = process.end().map_err(not_run)?;
            // One that has worked before may have died idle, or of what earlier jobs leaked.
            if is_fresh || status.signal() == Some(libc::SIGPROF) {
                let error = job.error(cause_of_death(status));
                return Err(Error { key: key.unwrap_or(error.key), ..error });
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.take().map(Process::end);
    }
}

fn cause_of_death(status: ExitStatus) -> Cause {
    match (status.signal(), status.code()) {
        (Some(libc::SIGPROF), _) => Cause::Invalid(format!("rendering takes more than {SECONDS} seconds")),
        (Some(libc::SIGABRT | libc::SIGSEGV), _) => {
            Cause::Invalid(format!("rendering needs more than {MEMORY_MIB} MiB, or nests too deeply"))
        }
        (_, Some(PANICKED)) => Cause::Invalid("the template engine cannot evaluate this".to_owned()),
        _ => Cause::NotRun(format!("the template worker ended with {status}")),
    }
}

impl Process {
    fn start() -> io::Result<Self> {
        // This path still names the same program after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("marline").arg("worker").env_clear().current_dir("/").process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, requests, replies: BufReader::new(replies) })
    }

    fn ask(&mut self, job: &Job, key: &mut Option<String>) -> io::Result<Result<Rendered, Error>> {
        send(&mut self.requests, job)?;
        loop {
            match receive(&mut self.replies)? {
                Reply::Started(started) => *key = Some(started),
                Reply::Done(done) => return Ok(done),
            }
        }
    }

    /// The child ends when its input does, which is also how it follows a parent that was killed.
    fn end(self) -> io::Result<ExitStatus> {
        let Self { mut child, requests, replies } = self;
        drop((requests, replies));
        child.wait()
    }
}

/// Confines this process, then does the jobs on its standard input until that ends.
pub fn serve() -> io::Result<()> {
    let mut requests = io::stdin().lock();
    // Unbuffered: standard output would split a reply at its newlines.
    let mut replies = std::fs::File::from(rustix::io::dup(io::stdout())?);
    confine()?;
    loop {
        let job: Job = match receive(&mut requests) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            job => job?,
        };
        die_after(SECONDS)?;
        let done = job.run_reporting(|key| drop(send(&mut replies, &Reply::Started(key.to_owned()))));
        send(&mut replies, &Reply::Done(done))?;
    }
}

/// With no descriptor to spare, even a flaw in the engine could open no file or socket. A core dump
/// would hold secrets.
fn confine() -> io::Result<()> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    for (resource, limit) in [
        (Resource::Data, MEMORY_MIB << 20),
        (Resource::Stack, STACK_MIB << 20),
        (Resource::Nofile, 0),
        (Resource::Core, 0),
    ] {
        let limit = Some(process::getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

/// Has the kernel end this process with SIGPROF once it has used that much more processor time.
#[expect(unsafe_code, reason = "rustix has no interval timers")]
fn die_after(seconds: i32) -> io::Result<()> {
    let time = |seconds: i32| libc::timeval { tv_sec: seconds.into(), tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds) };
    // SAFETY: `timer` outlives the call, and the place for the old value may be null.
    match unsafe { libc::setitimer(libc::ITIMER_PROF, &raw const timer, std::ptr::null_mut()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 8]).map_err(|_| io::ErrorKind::InvalidData)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    pipe.write_all(&frame)
}

fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    let (mut length, mut frame) = ([0; 8], Vec::new());
    pipe.read_exact(&mut length)?;
    pipe.take(u64::from_le_bytes(length)).read_to_end(&mut frame)?;
    Ok(postcard::from_bytes(&frame).map_err(|_| io::ErrorKind::InvalidData)?)
}
