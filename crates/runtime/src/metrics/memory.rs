//! The memory of this process and of those that it has started, as Linux reports it.

use std::{fs, path::Path, process};

/// The resident bytes of each, with what sort of process it is.
pub fn resident() -> Vec<(&'static str, i64)> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(|entry| measure(&entry.path())).collect()
}

fn measure(folder: &Path) -> Option<(&'static str, i64)> {
    let pid: u32 = folder.file_name()?.to_str()?.parse().ok()?;
    let status = fs::read_to_string(folder.join("status")).ok()?;
    let number = |name: &str| -> Option<i64> {
        status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    let sort = match number("PPid:")? == i64::from(process::id()) {
        _ if pid == process::id() => "operator",
        true if fs::read(folder.join("cmdline")).ok()?.ends_with(b"worker\0") => "worker",
        true => "provider",
        false => return None,
    };
    Some((sort, number("VmRSS:")? << 10))
}
