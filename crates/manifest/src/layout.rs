//! Where the keys and values of a document stand.

use std::{collections::HashMap, ops::Range};

use granit_parser::Event;

use crate::{
    NESTING_LIMIT, scalar,
    yaml::{Events, Span},
};

pub(crate) struct Layout {
    root: Node,
    /// Every scalar and alias, in the order written.
    tokens: Vec<Token>,
    /// Up to here, what lies between tokens is known to be punctuation or a comment.
    pub understood: usize,
}

pub(crate) struct Token {
    bytes: Range<usize>,
    /// Whether it is surely a field's name. `{a:hunter2}` and `{a: hunter,two}` have keys that are not.
    pub is_name: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    /// Its key; without one, its first key or its value.
    pub head: Span,
    /// Its value, if that is a scalar or an alias.
    pub scalar: Option<Span>,
    /// Whether its key may be part of a value.
    pub is_hidden: bool,
    /// By key or index.
    children: HashMap<String, Node>,
}

impl Layout {
    /// As much of `text` as can be parsed.
    pub fn of(text: &str) -> Self {
        let mut reader = Reader { text, events: Events::of(text), tokens: Vec::new() };
        let root = reader.events.next().ok().and_then(|(event, at)| reader.node(event, at, 0));
        let is_whole = root.is_some() && matches!(reader.events.next(), Ok((Event::StreamEnd, _)));
        let understood =
            if is_whole { text.len() } else { reader.tokens.last().map_or(0, |last| last.bytes.end) };
        Self { root: root.unwrap_or_default(), tokens: reader.tokens, understood }
    }

    /// Each node on the way to `path`, from the root, with the rest of the path.
    pub fn walk<'a>(&self, path: &'a str) -> impl Iterator<Item = (&Node, &'a str)> {
        std::iter::successors(Some((&self.root, path)), |(node, rest)| node.step(rest))
    }

    /// The token that holds the byte `at`.
    pub fn token(&self, at: usize) -> Option<&Token> {
        let before = self.tokens.partition_point(|token| token.bytes.start <= at);
        self.tokens[..before].last().filter(|token| token.bytes.contains(&at))
    }
}

impl Node {
    /// The scalars at any depth within it.
    pub fn scalars(&self) -> Vec<&Span> {
        self.scalar.iter().chain(self.children.values().flat_map(Self::scalars)).collect()
    }

    /// The child that `path` starts with, and the rest. Keys may hold dots and brackets, so the longest wins.
    fn step<'a>(&self, path: &'a str) -> Option<(&Self, &'a str)> {
        // Trying each start of a very long key would take quadratic time.
        let is_likely = |name: &str, rest: &str| name.len() <= 1024 || rest.is_empty();
        let child = |name: &str, rest| Some((is_likely(name, rest).then(|| self.children.get(name))??, rest));
        if let Some(path) = path.strip_prefix('[') {
            return path.rmatch_indices(']').find_map(|(end, _)| child(&path[..end], &path[end + 1..]));
        }
        let path = path.strip_prefix('.').unwrap_or(path);
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(end, _)| end));
        ends.find_map(|end| child(&path[..end], &path[end..]).filter(|_| end > 0))
    }
}

struct Reader<'a> {
    text: &'a str,
    events: Events<'a>,
    tokens: Vec<Token>,
}

impl Reader<'_> {
    fn node(&mut self, event: Event, at: Span, depth: usize) -> Option<Node> {
        let is_mapping = match event {
            Event::Scalar(..) | Event::Alias(_) => {
                self.tokens.push(Token { bytes: at.bytes.clone(), is_name: false });
                return Some(Node { head: at.clone(), scalar: Some(at), ..Node::default() });
            }
            Event::MappingStart(..) if depth < NESTING_LIMIT => true,
            Event::SequenceStart(..) if depth < NESTING_LIMIT => false,
            _ => return None,
        };
        let mut node = Node { head: at, ..Node::default() };
        loop {
            let (name, child) = match self.events.next().ok()? {
                (Event::MappingEnd | Event::SequenceEnd, _) => return Some(node),
                (event, at) if is_mapping => self.entry(event, at, depth + 1)?,
                (event, at) => (node.children.len().to_string(), self.node(event, at, depth + 1)?),
            };
            if is_mapping && node.children.is_empty() {
                node.head = child.head.clone();
            }
            node.children.insert(name, child);
        }
    }

    fn entry(&mut self, key: Event, at: Span, depth: usize) -> Option<(String, Node)> {
        let name = match key {
            Event::Scalar(text, style, _, tag) => {
                scalar::resolve(text, style, tag.as_deref()).and_then(scalar::key).ok()?
            }
            Event::Alias(_) => String::new(),
            _ => return None,
        };
        let is_name = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '/'))
            && self.text.get(at.bytes.end..)?.trim_start_matches(' ').starts_with(':');
        self.tokens.push(Token { bytes: at.bytes.clone(), is_name });
        let (event, value_at) = self.events.next().ok()?;
        Some((name, Node { head: at, is_hidden: !is_name, ..self.node(event, value_at, depth)? }))
    }
}
