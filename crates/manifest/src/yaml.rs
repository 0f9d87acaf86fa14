//! From one YAML document to the JSON that kubectl would send.

use std::{
    collections::HashMap,
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput};
use serde_json::Map;

use crate::{ALIAS_LIMIT, COPY_LIMIT, Json, NESTING_LIMIT, scalar};

/// What a copied value counts for beside its text, in bytes.
const VALUE_SIZE: usize = 8;
/// The memory that a mapping takes even for one key.
const MAP_ROOM: usize = 640;

/// A stretch of a document's text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Span {
    pub bytes: Range<usize>,
    /// Of its start, from 0.
    pub line: usize,
    /// Of its start, in characters from 0.
    pub column: usize,
}

impl Span {
    fn between(start: &Marker, end: &Marker) -> Self {
        let [from, to] = [start, end].map(|marker| marker.byte_offset().unwrap_or_default());
        Self { bytes: from..to.max(from), line: start.line().saturating_sub(1), column: start.col() }
    }
}

pub(crate) struct Error {
    pub at: Span,
    pub cause: String,
}

impl From<ScanError> for Error {
    fn from(error: ScanError) -> Self {
        let cause = match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep(),
            // The parser would quote the character, which may be part of a password.
            ErrorKind::UnexpectedCharacter { .. } => "invalid YAML: this character needs quotes".to_owned(),
            kind => format!("invalid YAML: {kind}"),
        };
        Self { at: Span::between(error.marker(), error.marker()), cause }
    }
}

/// The events of a document.
pub(crate) struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    pub fn of(text: &'a str) -> Self {
        let options = granit_parser::options! {
            emit_comments: false,
            flow_nesting_limit: NESTING_LIMIT,
            block_nesting_limit: NESTING_LIMIT,
        };
        Self(Parser::new_from_str_with_options(text, options))
    }

    /// The next event that is a value, or the end of a collection or of the text.
    pub fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        loop {
            match self.0.next().transpose()? {
                Some((Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _)) => {}
                Some((event, span)) => return Ok((event, Span::between(&span.start, &span.end))),
                None => return Ok((Event::StreamEnd, Span::default())),
            }
        }
    }
}

/// The document's value, and the keys that replace an earlier one in the same mapping.
pub(crate) fn read(text: &str, copied: &AtomicUsize) -> Result<(Json, Vec<Span>), Error> {
    let mut reader = Reader {
        events: Events::of(text),
        anchors: HashMap::new(),
        allowance: Allowance { left: text.len().saturating_mul(ALIAS_LIMIT), copied },
        repeated: Vec::new(),
    };
    let value = match reader.events.next()? {
        (Event::StreamEnd, _) => Json::Null,
        (event, at) => reader.value(event, &at, 0)?,
    };
    match reader.events.next()? {
        (Event::StreamEnd, _) => Ok((value, reader.repeated)),
        (_, at) => {
            Err(error(&at, "kubectl would ignore this; put '---' on a line before it, ended by LF or CRLF"))
        }
    }
}

struct Reader<'a> {
    events: Events<'a>,
    anchors: HashMap<usize, Json>,
    allowance: Allowance<'a>,
    repeated: Vec<Span>,
}

impl Reader<'_> {
    /// The value that starts with `event`, within `depth` collections.
    fn value(&mut self, event: Event, at: &Span, depth: usize) -> Result<Json, Error> {
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = scalar::resolve(text, style, tag.as_deref());
                (value.map_err(|cause| error(at, cause))?, anchor)
            }
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor);
                let value = value.ok_or_else(|| error(at, "an alias cannot stand within its own anchor"))?;
                return self.allowance.copy(value, at, depth);
            }
            _ if depth == NESTING_LIMIT => return Err(error(at, too_deep())),
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1)?, anchor),
            _ => return Err(error(at, "invalid YAML: a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, self.allowance.copy(&value, at, depth)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Json, Error> {
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                (Event::SequenceEnd, _) => return Ok(Json::Array(items)),
                (event, at) => items.push(self.value(event, &at, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Json, Error> {
        let (mut entries, mut has_merged) = (Map::new(), false);
        loop {
            let (event, at) = self.events.next()?;
            let is_merge = match &event {
                Event::MappingEnd => return Ok(Json::Object(entries)),
                Event::Scalar(text, ScalarStyle::Plain, ..) => text == "<<",
                _ => false,
            };
            let key = scalar::key(self.value(event, &at, depth)?).map_err(|cause| error(&at, cause))?;
            let (event, value_at) = self.events.next()?;
            let value = self.value(event, &value_at, depth)?;
            if is_merge {
                merge(&mut entries, value).ok_or_else(|| error(&at, "'<<' takes mappings only"))?;
                has_merged = true;
            } else if entries.insert(key, value).is_some() && !has_merged {
                self.repeated.push(at);
            }
        }
    }
}

/// As in kubectl, and against the YAML specification, `<<` replaces the keys written before it.
fn merge(entries: &mut Map<String, Json>, value: Json) -> Option<()> {
    let sources = if let Json::Array(sources) = value { sources } else { vec![value] };
    for source in sources.into_iter().rev() {
        let Json::Object(source) = source else { return None };
        entries.extend(source);
    }
    Some(())
}

/// What anchors and aliases may still copy.
struct Allowance<'a> {
    /// For this document, in bytes of text.
    left: usize,
    /// The memory that all documents have taken for copies.
    copied: &'a AtomicUsize,
}

impl Allowance<'_> {
    /// Copies `value` to a place within `depth` collections.
    fn copy(&mut self, value: &Json, at: &Span, depth: usize) -> Result<Json, Error> {
        let Extent { size, memory, height } = measure(value);
        if depth + height > NESTING_LIMIT {
            return Err(error(at, too_deep()));
        }
        self.left = self.left.checked_sub(size).ok_or_else(|| {
            error(at, format!("aliases expand the document past the limit of {ALIAS_LIMIT} times its size"))
        })?;
        if self.copied.fetch_add(memory, Relaxed) + memory > COPY_LIMIT {
            let limit = COPY_LIMIT >> 20;
            return Err(error(at, format!("aliases expand the inputs past the limit of {limit} MiB in all")));
        }
        Ok(value.clone())
    }
}

struct Extent {
    /// About how long it is when written out.
    size: usize,
    memory: usize,
    /// Its levels of nesting.
    height: usize,
}

fn measure(value: &Json) -> Extent {
    let add = |whole: Extent, (key, item): (usize, &Json)| {
        let item = measure(item);
        Extent {
            size: whole.size + key + item.size,
            memory: whole.memory + key + item.memory,
            height: whole.height.max(item.height + 1),
        }
    };
    let own = |text, room, height| Extent {
        size: VALUE_SIZE + text,
        memory: size_of::<Json>() + text + room,
        height,
    };
    match value {
        Json::Array(items) => items.iter().map(|item| (0, item)).fold(own(0, 0, 1), add),
        Json::Object(map) => map.iter().map(|(key, item)| (key.len(), item)).fold(own(0, MAP_ROOM, 1), add),
        scalar => own(scalar.as_str().map_or(0, str::len), 0, 0),
    }
}

fn too_deep() -> String {
    format!("lists and mappings are nested past the limit of {NESTING_LIMIT} levels")
}

fn error(at: &Span, cause: impl Into<String>) -> Error {
    Error { at: at.clone(), cause: cause.into() }
}
