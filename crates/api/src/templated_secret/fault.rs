//! A problem, and where in a template it is.

use std::fmt;

use crate::status::Problem;

/// Why a TemplatedSecret gives no output. It never holds a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What is wrong, and with which field.
    pub problem: Problem,
    /// Where in that field, if it is a Jinja template.
    pub position: Option<Position>,
}

/// A place in `spec.render`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The key.
    pub key: String,
    /// The line of its template, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { problem, position: None }
    }
}

impl Fault {
    /// Its problem, whose cause then starts with the line and column.
    pub fn into_problem(self) -> Problem {
        let Self { mut problem, position } = self;
        if let Some(Position { line, column, .. }) = position {
            problem.cause = format!("line {line}, column {column}: {}", problem.cause);
        }
        problem
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clone().into_problem().fmt(f)
    }
}
