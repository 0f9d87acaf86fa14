//! Which rules the library can be trusted with.

/// The parser and the interpreter recurse, and must not run out of stack. This allows a dozen nested brackets.
const DEPTH_LIMIT: usize = 64;
const BRACKET_DEPTH: usize = 5;
const LENGTH_LIMIT: usize = 32 << 10;

/// Syntax that it lacks or misreads: optional fields, doubled signs and quoted names.
const LACKING: [&str; 7] = [".?", "[?", "{?", ",?", "!!", "--", "`"];

pub fn is_in_reach(source: &str) -> bool {
    let code = code(source);
    // A name before a brace builds a message.
    let has_message = code
        .match_indices('{')
        .any(|(at, _)| code[..at].ends_with(char::is_alphanumeric) && !code[..at].ends_with("in"));
    source.len() <= LENGTH_LIMIT
        && !has_message
        && !LACKING.iter().any(|syntax| code.contains(syntax))
        && depth(&code) <= DEPTH_LIMIT
}

/// `source` without white space, and with its strings emptied.
fn code(source: &str) -> String {
    let (mut quote, mut is_escaped) = (None, false);
    let is_code = |c: &char| {
        match (quote, *c) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == *c => quote = None,
            (None, '"' | '\'') => quote = Some(*c),
            _ => {}
        }
        quote.is_none() && !c.is_whitespace()
    };
    source.chars().filter(is_code).collect()
}

/// At least the depth of the expression's tree. Chains of `&&` and `||` are balanced, and others are not.
fn depth(code: &str) -> usize {
    // The depth at which the present operand began, and the same for each bracket around it.
    let (mut depth, mut base, mut deepest, mut outer) = (0, 0, 0, Vec::new());
    for (at, c) in code.char_indices() {
        match c {
            '(' | '[' | '{' => {
                outer.push((depth + 1, base));
                depth += BRACKET_DEPTH;
                base = depth;
            }
            ')' | ']' | '}' => (depth, base) = outer.pop().unwrap_or((depth, base)),
            '&' | '|' | ',' => depth = base,
            '?' => (depth, base) = (base + BRACKET_DEPTH, base + BRACKET_DEPTH),
            '+' | '-' | '*' | '/' | '%' | '.' | '<' | '>' | '=' => depth += 1,
            'i' if code[at..].starts_with("in") => depth += 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
