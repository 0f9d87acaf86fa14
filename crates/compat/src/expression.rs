//! The outline of a CEL rule: its logical operators, and the fields that it selects.

/// Deeper parentheses are left inside one atom.
const DEPTH_LIMIT: usize = 32;

/// A rule as logic over atoms, whose meaning is not looked into.
pub enum Logic {
    /// An expression, without the white space outside its strings.
    Atom(String),
    Not(Box<Logic>),
    Any(Vec<Logic>),
    All(Vec<Logic>),
    /// A condition, and what follows if it is true and if it is false.
    Choice(Box<[Logic; 3]>),
}

impl Logic {
    pub fn parse(source: &str) -> Self {
        Self::at_depth(source, 0)
    }

    fn at_depth(source: &str, depth: usize) -> Self {
        let source = source.trim();
        let parse = |source: &str| Self::at_depth(source, depth + 1);
        let atom = || {
            Self::Atom(
                scan(source).filter(|c| c.is_quoted || !c.value.is_whitespace()).map(|c| c.value).collect(),
            )
        };
        if depth > DEPTH_LIMIT
            || ["//", "'''", "\"\"\"", "r'", "r\""].iter().any(|odd| starts_outside(source, odd))
        {
            return atom();
        }
        let question = outermost(source, "?").find(|at| !source[..*at].ends_with('.'));
        if let Some((question, colon)) = question.zip(outermost(source, ":").next()).filter(|(a, b)| a < b) {
            let parts = [&source[..question], &source[question + 1..colon], &source[colon + 1..]];
            return Self::Choice(Box::new(parts.map(parse)));
        }
        for (operator, join) in [("||", Self::Any as fn(_) -> _), ("&&", Self::All)] {
            let ends: Vec<_> = outermost(source, operator).chain([source.len()]).collect();
            if ends.len() > 1 {
                let starts = [0].into_iter().chain(ends.iter().map(|end| end + 2));
                return join(
                    starts
                        .zip(&ends)
                        .map(|(start, end)| parse(source.get(start..*end).unwrap_or_default()))
                        .collect(),
                );
            }
        }
        let outside =
            |source: &str| scan(source).filter(|c| c.depth == 0).map(|c| c.value).collect::<String>();
        match source.strip_prefix('!').map(str::trim_start) {
            Some(operand) if outside(operand).chars().all(|c| is_word(c) || "!.()[]".contains(c)) => {
                Self::Not(Box::new(parse(operand)))
            }
            None if source.starts_with('(') && outside(source) == "()" => parse(&source[1..source.len() - 1]),
            _ => atom(),
        }
    }
}

/// One character of a rule.
struct Scanned {
    at: usize,
    value: char,
    /// How many brackets are around it.
    depth: usize,
    /// Whether it is inside a string, the opening quote aside.
    is_quoted: bool,
}

fn scan(source: &str) -> impl Iterator<Item = Scanned> {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0_usize);
    source.char_indices().map(move |(at, value)| {
        let (is_quoted, before) = (quote.is_some(), depth);
        match (quote, value) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == value => quote = None,
            (None, '"' | '\'') => quote = Some(value),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        Scanned { at, value, depth: depth.min(before), is_quoted }
    })
}

fn starts_outside(source: &str, text: &str) -> bool {
    source.contains(text) && scan(source).any(|c| !c.is_quoted && source[c.at..].starts_with(text))
}

/// Where `operator` stands outside all strings and brackets.
fn outermost(source: &str, operator: &str) -> impl Iterator<Item = usize> {
    scan(source)
        .filter(move |c| c.depth == 0 && !c.is_quoted && source[c.at..].starts_with(operator))
        .map(|c| c.at)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The fields of each `self.a.b` in `source`, without a method that is called at its end.
pub fn selections(source: &str) -> impl Iterator<Item = Vec<&str>> {
    let starts = scan(source).filter(|c| !c.is_quoted && source[c.at..].starts_with("self."));
    starts.filter(|c| !source[..c.at].ends_with(|c| is_word(c) || c == '.')).map(|c| {
        let rest = &source[c.at + "self.".len()..];
        let (chain, after) = rest.split_at(rest.find(|c| !is_word(c) && c != '.').unwrap_or(rest.len()));
        let mut fields: Vec<_> = chain.split('.').collect();
        if after.trim_start().starts_with('(') {
            fields.pop();
        }
        fields.retain(|field| !field.is_empty());
        fields
    })
}
