//! Limits for Jinja that runs in the operator's own process, as a mapping's does.
//!
//! They go by tokens, since even compiling can run away: it recurses, and evaluates constants. Loops over data
//! are left to [`STEP_LIMIT`].

use minijinja::{
    Error, ErrorKind,
    machinery::{Token, tokenize},
};

use super::environment;

/// The fuel for one rendering.
pub const STEP_LIMIT: u64 = 1_000_000;

const SIZE_LIMIT: usize = 16 << 10;
const TOKEN_LIMIT: usize = 500;
/// The parser needs far more stack for a bracket than for any other token.
const BRACKET_LIMIT: usize = 20;
const REPEAT_LIMIT: f64 = 100_000.0;

/// Fails, naming the limit, if the template `text` could exhaust the stack, the memory or the time.
pub fn check_template(text: &str) -> Result<(), Error> {
    check(text, false)
}

/// The same for an expression, which has no braces around it.
pub fn check_expression(text: &str) -> Result<(), Error> {
    check(text, true)
}

fn check(text: &str, is_expression: bool) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::new(ErrorKind::InvalidOperation, cause));
    if text.len() > SIZE_LIMIT {
        return refuse(format!("the text is longer than the limit of {} KiB", SIZE_LIMIT >> 10));
    }
    let tokens = tokenize(text, is_expression, environment::syntax()).map(|token| Ok(token?.0));
    let tokens = tokens.collect::<Result<Vec<_>, Error>>()?;
    if tokens.len() > TOKEN_LIMIT {
        return refuse(format!("the text is past the limit of {TOKEN_LIMIT} names, values and signs"));
    }
    if bracket_depth(&tokens) > BRACKET_LIMIT {
        return refuse(format!("brackets are nested past the limit of {BRACKET_LIMIT} levels"));
    }
    if let Some(word) = tokens.windows(2).find_map(|pair| unbounded(&pair[0], &pair[1])) {
        return refuse(format!("'{word}' is not available here, since its work has no limit"));
    }
    if repeats(&tokens) > REPEAT_LIMIT {
        return refuse(format!("the text could repeat something past the limit of {REPEAT_LIMIT} times"));
    }
    Ok(())
}

fn bracket_depth(tokens: &[Token]) -> usize {
    let (mut depth, mut deepest) = (0usize, 0);
    for token in tokens {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// What lets a text call itself, or feed a loop's result into its next turn.
fn unbounded<'a>(first: &Token<'a>, second: &Token) -> Option<&'a str> {
    match (first, second) {
        (Token::BlockStart, Token::Ident("macro")) => Some("macro"),
        (Token::Ident(word @ ("namespace" | "loop")), Token::ParenOpen) => Some(word),
        (Token::Pow, _) => Some("**"),
        _ => None,
    }
}

/// About how many times the text could repeat something, whatever its data: all its numbers multiplied, if
/// anything in it takes a count, and doubled for each variable, which can hold the last one twice.
fn repeats(tokens: &[Token]) -> f64 {
    let takes_count = tokens.windows(2).any(|pair| {
        matches!(
            pair,
            [Token::Mul, _]
                | [Token::Ident("range"), Token::ParenOpen]
                | [Token::Pipe, Token::Ident("batch" | "indent" | "slice")]
        )
    });
    let factor = |token: &Token| match token {
        Token::Int(number) if takes_count => *number as f64,
        Token::Int128(number) if takes_count => **number as f64,
        Token::Float(number) if takes_count => *number,
        Token::Ident("set" | "with") => 2.0,
        _ => 1.0,
    };
    tokens.iter().map(|token| factor(token).max(1.0)).product()
}

#[cfg(test)]
mod tests {
    use minijinja::Environment;

    use super::*;

    #[test]
    fn what_could_run_away_is_refused_with_its_limit() {
        let loops = "{% for a in range(1000) %}".repeat(3) + &"{% endfor %}".repeat(3);
        for (text, expected) in [
            (format!("{{{{ {}1 }}}}", "-".repeat(200_000)), "16 KiB"),
            (format!("{{{{ {}1 }}}}", "-".repeat(10_000)), "500 names"),
            (format!("{{{{ {}1{} }}}}", "(".repeat(100), ")".repeat(100)), "20 levels"),
            (loops, "100000 times"),
            ("{{ 'a' * 9999 * 9999 }}".into(), "100000 times"),
            ("{% set a = a ~ a %}".repeat(40), "100000 times"),
            ("{% macro m() %}{{ m() }}{% endmacro %}".into(), "'macro'"),
            ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "'loop'"),
        ] {
            assert!(
                check_template(&text).is_err_and(|error| error.to_string().contains(expected)),
                "{expected}"
            );
        }
        assert!(check_expression(&format!("{}1", "-".repeat(10_000))).is_err());
    }

    #[test]
    fn what_is_let_through_fits_the_stack_of_a_thread() {
        let n = TOKEN_LIMIT - 10;
        for text in [
            format!("{{{{ {}1 }}}}", "-".repeat(n)),
            format!("{{{{ {}a }}}}", "not ".repeat(n)),
            format!("{{{{ a{} }}}}", "|lower".repeat(n / 2)),
            format!("{{{{ a{} }}}}", " ~ a".repeat(n / 2)),
            format!("{{{{ {}1{} }}}}", "[".repeat(BRACKET_LIMIT), "]".repeat(BRACKET_LIMIT)),
            "{% if 1 %}".repeat(n / 7) + &"{% endif %}".repeat(n / 7),
            "{% for h in hosts %}{{ namespace }} {{ range }} {{ days * 86400 }}{% endfor %}".into(),
        ] {
            check_template(&text).unwrap();
            Environment::new().render_str(&text, ()).unwrap();
        }
    }
}
