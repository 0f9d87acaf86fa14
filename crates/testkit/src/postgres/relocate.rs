//! Copies PostgreSQL to another folder, so that it works there.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memchr::{memchr, memmem};

/// Copies the installation at `from` to `to`, readable by everyone who can reach it.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    let from = from.canonicalize()?;
    run(Command::new("cp").arg("-RP").args([&from, to]))?;
    run(Command::new("chmod").args(["-R", "a+rX"]).arg(to))?;

    // These find their extensions, time zones and catalogues by paths that conda wrote into them.
    for program in ["bin/initdb", "bin/postgres"].map(|program| to.join(program)) {
        let mut bytes = fs::read(&program)?;
        replace(&mut bytes, from.as_os_str().as_bytes(), to.as_os_str().as_bytes())
            .with_context(|| format!("cannot relocate {}", program.display()))?;
        write_program(&program, &bytes)?;
    }
    Ok(())
}

/// Replaces `from` in every C string, in place. A string may grow into the zeros that conda padded it with.
fn replace(bytes: &mut [u8], from: &[u8], to: &[u8]) -> Result<()> {
    let mut rest = bytes;
    while let Some(start) = memmem::find(rest, from) {
        rest = &mut rest[start..];
        let end = memchr(0, rest).context("a path has no end")?;
        let mut new = [to, &rest[from.len()..end]].concat();
        new.resize(new.len().max(end) + 1, 0);

        let padding = rest.get(end..new.len());
        ensure!(
            padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0)),
            "the new path is too long"
        );
        rest[..new.len()].copy_from_slice(&new);
        rest = &mut rest[to.len()..];
    }
    Ok(())
}

/// Writes through `cp`. Were this process to open the program for writing, a child that another thread
/// forks just then would hold it open, and running it would fail as "text file busy".
fn write_program(program: &Path, bytes: &[u8]) -> Result<()> {
    let draft = program.with_extension("draft");
    fs::write(&draft, bytes)?;
    run(Command::new("cp").args([&draft, program]))?;
    Ok(fs::remove_file(draft)?)
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(text: &str, to: &str) -> Result<String> {
        let mut bytes = text.as_bytes().to_vec();
        replace(&mut bytes, b"/old", to.as_bytes())?;
        Ok(String::from_utf8(bytes)?)
    }

    #[test]
    fn paths_shrink_and_grow_without_moving_what_follows() -> Result<()> {
        assert_eq!(replaced("/old/lib\0next", "/a")?, "/a/lib\0\0\0next");
        assert_eq!(replaced("/old/a:/old/b\0\0\0\0\0next", "/old/x")?, "/old/x/a:/old/x/b\0next");
        Ok(())
    }

    #[test]
    fn a_path_never_grows_over_what_follows() {
        let error = replaced("/old\0\0next", "/older").unwrap_err();
        assert_eq!(error.to_string(), "the new path is too long");
    }
}
