//! A line of input that is safe to show.
//!
//! Nothing tells which values are secret: a password may stand in a template, a misspelt field or a comment.
//! So all is hidden except field names, punctuation, and what the caller knows to be a name.

use std::ops::Range;

use crate::layout::Layout;

/// Stands for any hidden text, whatever its length.
pub(crate) const HIDDEN: &str = "***";
/// How many bytes are shown on each side of the mark, which matters for JSON on one line.
const CONTEXT: usize = 80;

/// One line, with its values hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    /// The line.
    pub text: String,
    /// The bytes of `text` to underline.
    pub underline: Range<usize>,
}

impl Snippet {
    /// The line of `text` that holds `mark`, which is shown as written if `reveal` is set.
    pub(crate) fn of(text: &str, layout: &Layout, mark: Range<usize>, reveal: bool) -> Self {
        let from = text.floor_char_boundary(mark.start.saturating_sub(CONTEXT));
        let to = text.ceil_char_boundary(mark.end + CONTEXT);
        let line_start = text[from..mark.start].rfind(['\r', '\n']).map(|end| from + end + 1);
        let line_end = text[mark.end..to].find(['\r', '\n']).map(|end| mark.end + end);
        let mut line = Line { source: text, layout, text: String::new(), is_in_comment: false };
        if line_start.is_none() && from > 0 {
            line.text.push('…');
        }
        line.add(line_start.unwrap_or(from)..mark.start);
        let mut start = line.text.len();
        if reveal {
            line.text += &text[mark.clone()];
        } else {
            line.add(mark.clone());
            if line.text.len() == start && line.text.ends_with(HIDDEN) && !mark.is_empty() {
                start -= HIDDEN.len();
            }
        }
        let underline = start..line.text.len();
        line.add(mark.end..line_end.unwrap_or(to));
        if line_end.is_none() && to < text.len() {
            line.text.push('…');
        }
        line.text.truncate(line.text.trim_end().len().max(underline.end));
        Self { text: line.text, underline }
    }
}

struct Line<'a> {
    source: &'a str,
    layout: &'a Layout,
    text: String,
    is_in_comment: bool,
}

impl Line<'_> {
    fn add(&mut self, bytes: Range<usize>) {
        for (n, c) in self.source[bytes.clone()].char_indices() {
            let at = bytes.start + n;
            let is_indentation = matches!(c, ' ' | '\t') && self.text.trim_start().is_empty();
            let is_safe = match self.layout.token(at) {
                Some(token) => token.is_name,
                None if at >= self.layout.understood => false,
                None => {
                    self.is_in_comment |= c == '#';
                    matches!(c, ' ' | '\t' | '{' | '}' | '[' | ']' | ',' | ':' | '-')
                }
            };
            if self.is_in_comment {
                return;
            } else if is_safe || is_indentation {
                self.text.push(c);
            } else if !self.text.ends_with(HIDDEN) {
                self.text += HIDDEN;
            }
        }
    }
}
