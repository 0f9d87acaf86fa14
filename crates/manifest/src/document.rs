//! One object, and the way back from its fields to the text.

use std::{fmt, sync::Arc};

use crate::{Json, Snippet, layout::Node, snippet::HIDDEN, stream::Part, yaml::Span};

/// One object. It has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Document {
    /// What kubectl would send. Places do not depend on it, so it may be changed or taken.
    pub value: Json,
    part: Arc<Part>,
    /// Its path within a `List`, if it is in one.
    item: String,
    pub(crate) repeated: Vec<Span>,
}

/// What to underline at a field.
#[derive(Clone, Copy, Debug)]
pub enum Mark<'a> {
    /// Its key.
    Key,
    /// Its value, which stays hidden.
    Value,
    /// Its value, which is shown: it is a name, or otherwise known to be no secret.
    Name,
    /// This text within its value, or the first value below it that is this text. The rest stays hidden.
    Text(&'a str),
    /// This line of its value, from 1, which stays hidden.
    Line(usize),
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The path as given, or `<stdin>`.
    pub file: String,
    /// From 1; 0 stands for the whole file.
    pub line: usize,
    /// In characters from 1; 0 stands for the whole line.
    pub column: usize,
    /// The line, with its values hidden.
    pub snippet: Option<Snippet>,
}

impl Document {
    /// Adds `value` to `documents`, or its items if it is a list of objects.
    pub(crate) fn flatten(part: &Arc<Part>, item: String, mut value: Json, documents: &mut Vec<Self>) {
        let (Some(kind), true) = (value["kind"].as_str(), value["items"].is_array()) else {
            if value.is_object() {
                documents.push(Self { value, part: part.clone(), item, repeated: Vec::new() });
            }
            return;
        };
        let kind = Json::from(kind.strip_suffix("List").unwrap_or(kind));
        let Json::Array(items) = value["items"].take() else { return };
        for (n, mut member) in items.into_iter().enumerate() {
            // The items of a SecretList, as the API server gives it, do not say what they are.
            if member.is_object() && member["kind"].is_null() && member["apiVersion"].is_null() {
                member["kind"] = kind.clone();
                member["apiVersion"] = value["apiVersion"].clone();
            }
            Self::flatten(part, format!("{item}.items[{n}]"), member, documents);
        }
    }

    /// Its `apiVersion`; empty if it has none.
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// Its `kind`; empty if it has none.
    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// Its `metadata.name`; empty if it has none.
    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The file that it came from.
    pub fn file(&self) -> &str {
        &self.part.file.name
    }

    /// Where the field `path` stands, such as `spec.rules[0].name` or `data[tls.crt]`. For one that is not
    /// written, this is the key of the nearest one around it.
    pub fn place(&self, path: &str, mark: Mark) -> Place {
        let path = self.within_list(path);
        let (node, rest) = self.part.layout().walk(&path).last().expect("a walk starts at the root");
        let marked = if rest.is_empty() { mark.find(node, self.part.text()) } else { None };
        let (span, reveal) = marked.unwrap_or_else(|| (node.head.clone(), false));
        Place::of(&self.part, &span, reveal)
    }

    /// `path` as it may be shown: up to the first key that [snippets](Snippet) hide.
    pub fn spell(&self, path: &str) -> String {
        let whole = self.within_list(path);
        let steps: Vec<_> = self.part.layout().walk(&whole).collect();
        let Some(step) = steps.windows(2).find(|step| step[1].0.is_hidden) else { return path.to_owned() };
        format!("{}[{HIDDEN}]", &path[..path.len().saturating_sub(step[0].1.len())])
    }

    fn within_list(&self, path: &str) -> String {
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        format!("{}{dot}{path}", self.item)
    }

    /// The keys that replace an earlier one in the same mapping, which kubectl lets pass.
    pub fn repeated_keys(&self) -> impl Iterator<Item = Place> {
        self.repeated.iter().map(|key| Place::of(&self.part, key, false))
    }
}

impl Mark<'_> {
    /// What it means in `node`, and whether that is shown.
    fn find(self, node: &Node, text: &str) -> Option<(Span, bool)> {
        let written = |span: &Span| text.get(span.bytes.clone()).unwrap_or_default();
        match (self, node.scalar.as_ref().filter(|value| !value.bytes.is_empty())) {
            (Mark::Text(wanted), None) => {
                let is_it = |span: &&Span| written(span).trim_matches(['"', '\'']) == wanted;
                Some((
                    node.scalars().into_iter().filter(is_it).min_by_key(|span| span.bytes.start)?.clone(),
                    true,
                ))
            }
            (Mark::Key, _) | (_, None) => None,
            (Mark::Value, Some(value)) => Some((value.clone(), false)),
            (Mark::Name, Some(value)) => Some((value.clone(), true)),
            (Mark::Text(wanted), Some(value)) => {
                Some((value.part(written(value), written(value).find(wanted)?, wanted.len()), true))
            }
            (Mark::Line(line), Some(value)) => {
                let mut lines = written(value).split_inclusive('\n');
                let start: usize = lines.by_ref().take(line.saturating_sub(1)).map(str::len).sum();
                let line = lines.next()?;
                let indentation = line.len() - line.trim_start().len();
                Some((value.part(written(value), start + indentation, line.trim().len()), false))
            }
        }
    }
}

impl Span {
    /// The `length` bytes from `start` of this span, whose text is `written`.
    fn part(&self, written: &str, start: usize, length: usize) -> Self {
        let before = &written[..start];
        let column = match before.rsplit_once('\n') {
            Some((_, line)) => line.chars().count(),
            None => self.column + before.chars().count(),
        };
        let start = self.bytes.start + start;
        Self { bytes: start..start + length, line: self.line + before.matches('\n').count(), column }
    }
}

impl Place {
    pub(crate) fn line(file: &str, line: usize) -> Self {
        Self { file: file.to_owned(), line, column: 0, snippet: None }
    }

    pub(crate) fn of(part: &Part, span: &Span, reveal: bool) -> Self {
        let text = part.text();
        let snippet = text.get(span.bytes.clone()).map(|marked| {
            let length = marked.find(['\r', '\n']).unwrap_or(marked.len());
            Snippet::of(text, part.layout(), span.bytes.start..span.bytes.start + length, reveal)
        });
        let line = part.lines_before + span.line + 1;
        Self { file: part.file.name.clone(), line, column: span.column + 1, snippet }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.file)?;
        [self.line, self.column].iter().filter(|n| **n > 0).try_for_each(|n| write!(f, ":{n}"))
    }
}
