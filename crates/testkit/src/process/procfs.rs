//! Reads facts about processes from `/proc`.

use std::fs;

/// Resident memory, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// At this moment.
    pub now: u64,
    /// The most since the process started.
    pub peak: u64,
    /// The part of `now` that no file backs: all but its code.
    pub data: u64,
}

/// Whether the process exists and is more than an exit status waiting to be collected.
pub fn is_running(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| state != "Z" && state != "X")
}

pub(super) fn resident(pid: u32) -> Option<Memory> {
    let bytes = |field| Some(status(pid, field)?.parse::<u64>().ok()? * 1024);
    Some(Memory { now: bytes("VmRSS")?, peak: bytes("VmHWM")?, data: bytes("RssAnon")? })
}

pub(super) fn children(parent: u32) -> Vec<u32> {
    fs::read_dir("/proc")
        .expect("/proc is mounted")
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| status(pid, "PPid") == Some(parent.to_string()) && is_running(pid))
        .collect()
}

/// The first word of a field of `/proc/PID/status`.
fn status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next().map(str::to_owned)
}
