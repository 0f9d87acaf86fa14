//! From a file's text to its documents.

use std::{
    ops::Range,
    sync::{Arc, OnceLock, atomic::AtomicUsize},
};

use memchr::memmem;
use serde::de::IgnoredAny;

use crate::{Document, Fault, Json, Manifests, Place, in_parallel, layout::Layout, scalar, yaml};

pub(crate) struct File {
    pub name: String,
    pub text: String,
}

/// The text of one document. Each is parsed alone, so that a mistake in one hides none in the next.
pub(crate) struct Part {
    pub file: Arc<File>,
    range: Range<usize>,
    /// How many lines of the file come before it.
    pub lines_before: usize,
    is_json: bool,
    layout: OnceLock<Layout>,
}

/// Reads `text` as the content of the file `name`.
pub fn parse(name: &str, text: &str) -> Manifests {
    read(vec![Ok(File { name: name.to_owned(), text: text.to_owned() })], |document| document)
}

pub(crate) fn read<T: Send>(
    files: Vec<Result<File, Box<Fault>>>,
    keep: impl Fn(Document) -> T + Sync,
) -> Manifests<T> {
    let (mut parts, mut unread) = (Vec::new(), Vec::new());
    for file in files {
        match file {
            Ok(file) => parts.extend(split(Arc::new(file))),
            Err(fault) => unread.push(Manifests::from(*fault)),
        }
    }
    let copied = AtomicUsize::new(0);
    unread.into_iter().chain(in_parallel(parts, |part| documents(&part, &copied, &keep))).collect()
}

pub(crate) fn line_breaks(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// As for kubectl, a file is JSON values for as long as it can be, and then YAML that is cut at each
/// line that starts with `---`.
fn split(file: Arc<File>) -> Vec<Arc<Part>> {
    let text = file.text.as_str();
    let (mut parts, mut start, mut lines_before) = (Vec::new(), 0, 0);
    let mut cut = |start: &mut usize, end: usize, is_json: bool| {
        let (file, range) = (file.clone(), *start..end);
        parts.push(Arc::new(Part { file, range, lines_before, is_json, layout: OnceLock::new() }));
        lines_before += line_breaks(&text.as_bytes()[*start..end]);
        *start = end;
    };
    while text[start..].trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
        let Some(Ok(_)) = values.next() else { break };
        let end = start + values.byte_offset();
        cut(&mut start, end, true);
    }
    let offset = start;
    for found in memmem::find_iter(&text.as_bytes()[offset..], "\n---") {
        cut(&mut start, offset + found + 1, false);
    }
    cut(&mut start, text.len(), false);
    parts
}

fn documents<T>(part: &Arc<Part>, copied: &AtomicUsize, keep: impl Fn(Document) -> T) -> Manifests<T> {
    let (value, repeated) = match part.value(copied) {
        Ok(parsed) => parsed,
        Err(fault) => return Manifests::from(*fault),
    };
    let mut documents = Vec::new();
    Document::flatten(part, String::new(), value, &mut documents);
    if let Some(first) = documents.first_mut() {
        first.repeated = repeated;
    }
    Manifests { documents: documents.into_iter().map(keep).collect(), faults: Vec::new() }
}

impl Part {
    pub fn text(&self) -> &str {
        &self.file.text[self.range.clone()]
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::of(self.text()))
    }

    fn value(&self, copied: &AtomicUsize) -> Result<(Json, Vec<yaml::Span>), Box<Fault>> {
        let text = self.text();
        // JSON that is refused here is nested too deeply or the like, which the YAML reader puts into words.
        if self.is_json
            && let Ok(mut value) = serde_json::from_str(text)
        {
            scalar::settle_numbers(&mut value);
            return Ok((value, Vec::new()));
        }
        let after_separator = text.strip_prefix("---").and_then(|rest| rest.lines().next());
        if after_separator.map(str::trim).is_some_and(|rest| !rest.is_empty() && !rest.starts_with('#')) {
            let place = Place::line(&self.file.name, self.lines_before + 1);
            return Err(Box::new(Fault { place, cause: "only a comment may follow '---'".to_owned() }));
        }
        yaml::read(text, copied).map_err(|yaml::Error { at, mut cause }| {
            if text.contains("{{ .") || text.contains("{{-") {
                cause += "; if this is a chart, read the output of `helm template`";
            } else if text.contains('\u{a0}') {
                cause += "; the document has a no-break space, which is no space to YAML";
            }
            Box::new(Fault { place: Place::of(self, &at, false), cause })
        })
    }
}
