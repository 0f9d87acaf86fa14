//! YAML as Go's `sigs.k8s.io/yaml` turns it into JSON, built from a parser's events.
//!
//! No Rust library types scalars and merges mappings the way that one does, and a difference would send
//! the gateway another value than Kong's controller sends.

mod scalar;

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
};

use marline_api::{Json, JsonMap};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use crate::value::{Fault, MAX_DEPTH};

/// How much memory anchors and aliases may copy, in bytes.
const MAX_COPIED: usize = 8 << 20;

/// The first document in `value`.
pub(crate) fn parse(value: &[u8]) -> Result<Json, Fault> {
    let text = decode(value).ok_or_else(|| Fault::value("is not text"))?;
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.bom_inside_document_as_content = true;
    options.block_scalar_eof_without_line_feed = true;
    let parser = Parser::new_from_str_with_options(&text, options);
    let tabbed = (1..).zip(text.lines()).filter(|(_, line)| line.trim_start_matches(' ').starts_with('\t'));
    let tabbed = tabbed.map(|(number, _)| number).collect();
    let mut reader = Reader { parser, anchors: HashMap::new(), copied: 0, line: 1, tabbed, flows: 0 };
    loop {
        match reader.next()? {
            Event::StreamStart | Event::DocumentStart(..) => {}
            Event::StreamEnd => return Ok(Json::Null),
            root => return reader.node(root, 0),
        }
    }
}

/// YAML is UTF-8, unless a byte order mark says UTF-16.
fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    let (units, unit): (_, fn([u8; 2]) -> u16) = match value {
        [0xFF, 0xFE, units @ ..] => (units, u16::from_le_bytes),
        [0xFE, 0xFF, units @ ..] => (units, u16::from_be_bytes),
        _ => return str::from_utf8(value).ok().map(Cow::from),
    };
    let (pairs, []) = units.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Json>,
    copied: usize,
    line: usize,
    /// The lines still ahead that are indented with a tab.
    tabbed: VecDeque<usize>,
    /// How many brackets and braces are open.
    flows: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Fault> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                self.check_tabs(&event, span)?;
                Ok(event)
            }
            failed => {
                // The parser's own words could quote the value.
                self.line = failed.and_then(Result::err).map_or(self.line, |error| error.marker().line());
                Err(self.fault("is neither JSON nor YAML"))
            }
        }
    }

    /// Go's parser takes a tab at the start of a line only inside brackets, braces and scalars. Ours is laxer.
    fn check_tabs(&mut self, event: &Event, span: Span) -> Result<(), Fault> {
        let passed = self.tabbed.front().filter(|line| **line <= span.start.line());
        if let Some(line) = passed.filter(|_| self.flows == 0) {
            return Err(Fault::Value(format!(
                "is indented with a tab, which YAML does not allow (line {line})"
            )));
        }
        let last = span.end.line() - usize::from(span.end.col() == 0 && span.end.line() > span.start.line());
        while self.tabbed.pop_front_if(|line| *line <= last).is_some() {}
        match event {
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                self.flows += usize::from(self.flows > 0 || *style == StructureStyle::Flow);
            }
            Event::SequenceEnd | Event::MappingEnd => self.flows = self.flows.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }

    fn fault(&self, cause: &str) -> Fault {
        Fault::Value(format!("{cause} (line {})", self.line))
    }

    /// The node that starts with `event`, inside `depth` collections.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Json, Fault> {
        self.check_depth(depth)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                scalar::resolve(&text, style, tag.as_deref()).map_err(|cause| self.fault(cause))?
            }
            Event::SequenceStart(..) => self.sequence(depth + 1)?,
            Event::MappingStart(..) => self.mapping(depth + 1)?,
            Event::Alias(id) if self.anchors.contains_key(&id) => {
                let value = self.anchors[&id].clone();
                self.charge(&value, depth)?;
                value
            }
            _ => return Err(self.fault("has an alias that contains itself")),
        };
        if let Some(id) = anchor {
            self.charge(&value, depth)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Json, Fault> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                item => items.push(self.node(item, depth)?),
            }
        }
    }

    /// Later members win, merged ones included.
    fn mapping(&mut self, depth: usize) -> Result<Json, Fault> {
        let mut members = JsonMap::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(members.into()),
                Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<" => None,
                key => Some(self.node(key, depth)?),
            };
            let value = self.next().and_then(|event| self.node(event, depth))?;
            match key {
                None => self.merge(&mut members, value)?,
                Some(Json::String(key)) => drop(members.insert(key, value)),
                Some(Json::Number(key)) if key.is_f64() => {
                    members.insert((key.as_f64().unwrap_or_default() as f32).to_string(), value);
                }
                Some(key @ (Json::Bool(_) | Json::Number(_))) => drop(members.insert(key.to_string(), value)),
                Some(_) => return Err(self.fault("has a key that is null, a list or a mapping")),
            }
        }
    }

    fn merge(&self, members: &mut JsonMap, merged: Json) -> Result<(), Fault> {
        let mappings = if let Json::Array(list) = merged { list } else { vec![merged] };
        for mapping in mappings.into_iter().rev() {
            let Json::Object(mapping) = mapping else {
                return Err(self.fault("merges what is not a mapping"));
            };
            members.extend(mapping);
        }
        Ok(())
    }

    /// Counts a copy of `value` against the limits.
    fn charge(&mut self, value: &Json, depth: usize) -> Result<(), Fault> {
        self.check_depth(depth)?;
        self.copied += size_of::<Json>() + value.as_str().map_or(0, str::len);
        match value {
            _ if self.copied > MAX_COPIED => Err(self.fault("has aliases that expand to more than 8 MiB")),
            Json::Array(items) => items.iter().try_for_each(|item| self.charge(item, depth + 1)),
            Json::Object(members) => members.iter().try_for_each(|(key, member)| {
                self.copied += size_of::<String>() + key.len();
                self.charge(member, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    fn check_depth(&self, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            Err(self.fault(&format!("nests deeper than {MAX_DEPTH} levels")))
        } else {
            Ok(())
        }
    }
}
