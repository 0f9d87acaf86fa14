//! From paths to text.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::{Document, Fault, Manifests, Place, SIZE_LIMIT, in_parallel, stream};

/// Reads files, folders and `-`, which is standard input. A file that is named twice is read once.
pub fn read(paths: &[PathBuf]) -> Manifests {
    stream::read(texts(paths), |document| document)
}

/// As [`read`], but hands each document to `keep` once it is parsed, so that not all need be held at once.
/// The first fault fails the whole.
pub fn read_as<T: Send>(
    paths: &[PathBuf],
    keep: impl Fn(Document) -> T + Sync,
) -> Result<Vec<T>, Box<Fault>> {
    stream::read(texts(paths), keep).complete()
}

fn texts(paths: &[PathBuf]) -> Vec<Result<stream::File, Box<Fault>>> {
    let mut seen = HashSet::new();
    let mut files: Vec<_> = paths.iter().flat_map(|path| files(path)).collect();
    files.retain(|file| match file {
        Ok(path) => seen.insert(path.strip_prefix(".").unwrap_or(path).to_owned()),
        Err(_) => true,
    });
    in_parallel(&files, |file| match file {
        Ok(path) if path == Path::new("-") => text("<stdin>", bytes(io::stdin(), 0)),
        Ok(path) => text(&name(path), open(path)),
        Err(error) => {
            let cause = error.io_error().map(io::Error::to_string).unwrap_or_default();
            Err(fault(&name(error.path().unwrap_or(Path::new(""))), 0, format!("cannot be read: {cause}")))
        }
    })
}

/// Like `kubectl --recursive`, this does not follow a link to a folder.
fn files(path: &Path) -> Vec<walkdir::Result<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
            && (entry.file_type().is_file() || entry.path().is_file())
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != ".git");
    let entries = entries.filter(|entry| entry.as_ref().map_or(true, is_manifest));
    entries.map(|entry| entry.map(DirEntry::into_path)).collect()
}

fn name(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

fn open(path: &Path) -> io::Result<Vec<u8>> {
    let file = fs::File::open(path)?;
    bytes(&file, file.metadata()?.len())
}

/// A pipe's `size` is 0, so what arrives is counted too.
fn bytes(source: impl Read, size: u64) -> io::Result<Vec<u8>> {
    if size <= SIZE_LIMIT {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        let mut source = source.take(SIZE_LIMIT + 1);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.utf8_passthru(true).strip_bom(true).build(&mut source).read_to_end(&mut bytes)?;
        if source.limit() > 0 {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("it is larger than the limit of {} MiB", SIZE_LIMIT >> 20)))
}

/// kubectl replaces what is not UTF-8, which would change a password without a word.
fn text(name: &str, bytes: io::Result<Vec<u8>>) -> Result<stream::File, Box<Fault>> {
    let bytes = bytes.map_err(|error| fault(name, 0, format!("cannot be read: {error}")))?;
    let refuse = |before: &[u8]| {
        let cause = "this is not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8";
        fault(name, 1 + stream::line_breaks(before), cause.to_owned())
    };
    if let Some(zero) = memchr::memchr(0, &bytes) {
        return Err(refuse(&bytes[..zero]));
    }
    let text = String::from_utf8(bytes);
    let text = text.map_err(|error| refuse(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?;
    Ok(stream::File { name: name.to_owned(), text })
}

fn fault(file: &str, line: usize, cause: String) -> Box<Fault> {
    Box::new(Fault { place: Place::line(file, line), cause })
}
