//! How a provider is told that it runs as a plugin, and how it says where it listens.

use std::{
    env,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path},
    process::Command,
};

use tempfile::TempDir;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::rpc::Protocol;

const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// A socket's path holds 107 bytes; this leaves room for the private folder and the socket's name.
const MAX_TEMP_DIR_LEN: usize = 64;

const MAX_LINE_LEN: u64 = 4096;

/// A folder for the socket that only this user can enter. It stands in for TLS.
pub(crate) fn socket_dir() -> io::Result<TempDir> {
    let temp = path::absolute(env::temp_dir())?;
    let parent = if temp.as_os_str().len() <= MAX_TEMP_DIR_LEN { &temp } else { Path::new("/tmp") };
    tempfile::Builder::new().prefix("marline-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// The command that starts a provider. It inherits no variables, since providers take credentials there.
pub(crate) fn command(binary: &Path, type_name: &str, socket_dir: &Path) -> io::Result<Command> {
    let mut command = Command::new(path::absolute(binary)?);
    command
        .current_dir(socket_dir)
        .env_clear()
        .env("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE)
        .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
        .env("PLUGIN_UNIX_SOCKET_DIR", socket_dir)
        // Providers log at trace level unless told otherwise, which slows every call.
        .env("TF_LOG_SDK", "off")
        .env(format!("TF_LOG_PROVIDER_{}", type_name.to_ascii_uppercase().replace('-', "_")), "off")
        .env("CHECKPOINT_DISABLE", "1");
    Ok(command)
}

/// Reads the protocol and the socket's path from a provider's first line. Errors never quote the line.
pub(crate) async fn read(stdout: impl AsyncBufRead + Unpin) -> io::Result<(Protocol, String)> {
    let mut line = String::new();
    if stdout.take(MAX_LINE_LEN).read_line(&mut line).await? == 0 {
        return Err(io::Error::other("it exited before the handshake"));
    }
    match line.trim_end().split('|').collect::<Vec<_>>()[..] {
        ["1", "5", "unix", socket, "grpc", ..] => Ok((Protocol::V5, socket.to_owned())),
        ["1", "6", "unix", socket, "grpc", ..] => Ok((Protocol::V6, socket.to_owned())),
        ["1", _, _, _, ..] => Err(io::Error::other("it does not offer protocol 5 or 6 on a Unix socket")),
        _ => Err(io::Error::other("it is not a Terraform provider")),
    }
}
