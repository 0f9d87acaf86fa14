//! Spares the everyday template, such as a connection string, the trip to another process.

use minijinja::machinery::{Token, tokenize};

use super::{Cause, Engine, Error, Job, Rendered, environment};

const TOKEN_LIMIT: usize = 400;
/// Of templates and sources together.
const SIZE_LIMIT: usize = 64 << 10;
const FUEL: u64 = 4_000;

/// Filters whose work and result are linear in their input, as long as they get no argument.
const LINEAR: [&str; 12] = [
    "b64decode",
    "b64encode",
    "d",
    "default",
    "int",
    "lower",
    "quote",
    "sha256",
    "tojson",
    "trim",
    "upper",
    "urlencode",
];

/// Runs on the spot what is sure to be small and over in a moment, and answers [`Cause::NotRun`] to the rest.
pub struct Quick;

impl Engine for Quick {
    fn run(&mut self, job: &Job) -> Result<Rendered, Error> {
        let declined = || job.error(Cause::NotRun("it needs a worker".to_owned()));
        if !is_simple(job) {
            return Err(declined());
        }
        job.run(FUEL, |_| {})
            .map_err(|error| if error.cause == Cause::TooMuchWork { declined() } else { error })
    }
}

/// Whether `job` is small, and has no loop, variable, list, call or arithmetic. This goes by tokens, since
/// even compiling can run away: it recurses, and evaluates constants.
fn is_simple(job: &Job) -> bool {
    let values = job.sources.values().flatten().flat_map(|values| values.iter());
    let size =
        values.map(|(key, value)| key.len() + value.len()).chain(job.templates.values().map(String::len));
    if size.sum::<usize>() > SIZE_LIMIT {
        return false;
    }
    let tokens = job.templates.values().flat_map(|text| tokenize(text, false, environment::syntax()));
    let tokens = tokens.take(TOKEN_LIMIT + 1).map(|token| token.map(|(token, _)| token));
    let Ok(tokens) = tokens.collect::<Result<Vec<_>, _>>() else { return false };
    tokens.len() <= TOKEN_LIMIT && tokens.windows(2).all(|pair| may_follow(&pair[0], &pair[1]))
}

fn may_follow(before: &Token, token: &Token) -> bool {
    use Token::*;
    match (before, token) {
        (BlockStart, Ident(statement)) => ["if", "elif", "else", "endif"].contains(statement),
        (Pipe, Ident(filter)) => LINEAR.contains(filter),
        (_, ParenOpen) => matches!(before, Ident("default" | "d") | VariableStart | Tilde),
        (_, TemplateData(_) | VariableStart | VariableEnd | BlockStart | BlockEnd)
        | (_, Ident(_) | Str(_) | String(_) | Int(_))
        | (_, Dot | Pipe | Tilde | Eq | Ne | BracketOpen | BracketClose | ParenClose) => true,
        _ => false,
    }
}
