//! Where the keys and values of a document stand.

use std::{collections::HashMap, ops::Range};

use granit_parser::Event;

use crate::{
    NESTING_LIMIT, scalar,
    yaml::{Events, Span},
};

#[derive(Default)]
pub(crate) struct Layout {
    root: Node,
    /// Every scalar and alias, in the order written.
    pub tokens: Vec<Token>,
    /// Up to here, what lies between tokens is known to be punctuation or a comment.
    pub understood: usize,
}

pub(crate) struct Token {
    pub bytes: Range<usize>,
    /// Whether it is surely a field's name. `{password:hunter2}` has a key that is not.
    pub is_name: bool,
}

#[derive(Default)]
pub(crate) struct Node {
    /// Its key; without one, its first key or its value.
    pub head: Span,
    /// Its value, if that is a scalar or an alias.
    pub scalar: Option<Span>,
    /// By key or index.
    children: HashMap<String, Node>,
}

impl Layout {
    /// As much of `text` as can be parsed.
    pub fn of(text: &str) -> Self {
        let (mut layout, mut events) = (Self::default(), Events::of(text));
        let first = events.next().ok();
        match first.and_then(|(event, at)| layout.node(&mut events, event, at, 0)) {
            Some(root) if matches!(events.next(), Ok((Event::StreamEnd, _))) => {
                Self { root, understood: text.len(), ..layout }
            }
            _ => Self { understood: layout.tokens.last().map_or(0, |last| last.bytes.end), ..layout },
        }
    }

    /// The deepest node on the way to `path`, and whether it is the end of that way.
    pub fn find(&self, mut path: &str) -> (&Node, bool) {
        let mut node = &self.root;
        while let Some((child, rest)) = node.step(path) {
            (node, path) = (child, rest);
        }
        (node, path.is_empty())
    }

    fn node(&mut self, events: &mut Events, event: Event, at: Span, depth: usize) -> Option<Node> {
        let is_mapping = match event {
            Event::Scalar(..) | Event::Alias(_) => {
                self.tokens.push(Token { bytes: at.bytes.clone(), is_name: false });
                return Some(Node { head: at.clone(), scalar: Some(at), children: HashMap::new() });
            }
            Event::MappingStart(..) if depth < NESTING_LIMIT => true,
            Event::SequenceStart(..) if depth < NESTING_LIMIT => false,
            _ => return None,
        };
        let mut node = Node { head: at, ..Node::default() };
        loop {
            let (name, child) = match events.next().ok()? {
                (Event::MappingEnd | Event::SequenceEnd, _) => return Some(node),
                (event, at) if is_mapping => self.entry(events, event, at, depth + 1)?,
                (event, at) => (node.children.len().to_string(), self.node(events, event, at, depth + 1)?),
            };
            if is_mapping && node.children.is_empty() {
                node.head = child.head.clone();
            }
            node.children.insert(name, child);
        }
    }

    fn entry(&mut self, events: &mut Events, key: Event, at: Span, depth: usize) -> Option<(String, Node)> {
        let name = match &key {
            Event::Scalar(text, style, _, tag) => {
                scalar::resolve(text.clone(), *style, tag.as_deref()).and_then(scalar::key).ok()?
            }
            Event::Alias(_) => String::new(),
            _ => return None,
        };
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '/'));
        self.tokens.push(Token { bytes: at.bytes.clone(), is_name: is_name && !name.is_empty() });
        let (event, value_at) = events.next().ok()?;
        Some((name, Node { head: at, ..self.node(events, event, value_at, depth)? }))
    }
}

impl Node {
    /// The child that `path` starts with, and the rest. Keys may hold dots and brackets, so the longest wins.
    fn step<'a>(&self, path: &'a str) -> Option<(&Self, &'a str)> {
        let child = |name: &str, rest| Some((self.children.get(name)?, rest));
        if let Some(path) = path.strip_prefix('[') {
            return path.rmatch_indices(']').find_map(|(end, _)| child(&path[..end], &path[end + 1..]));
        }
        let path = path.strip_prefix('.').unwrap_or(path);
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices(['.', '[']).map(|(end, _)| end));
        ends.find_map(|end| child(&path[..end], &path[end..]).filter(|_| end > 0))
    }
}
