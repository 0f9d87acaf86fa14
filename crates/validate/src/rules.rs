//! The CEL rules of a schema.
//!
//! The library has most of the API server's functions, but not all, and no type checker. A rule that needs
//! what it lacks is skipped, and never reported as broken.

mod budget;
mod environment;
mod reach;
pub mod value;

use std::{
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, OnceLock},
};

use kube_cel::cel::{self, Context, ExecutionError, IdedExpr, Program, objects::OptionalValue};
use serde::Deserialize;

use self::budget::{Budget, TIME_LIMIT, TURN_LIMIT};
use crate::{
    Json,
    path::{Step, Trail},
    problem::{Problem, ProblemKind},
    schema::{ListType, Schema, or_default},
};

/// The request that an object comes with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// There is no `oldSelf`.
    Create,
    /// `oldSelf` is `self`.
    Unchanged,
}

/// One entry of `x-kubernetes-validations`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// The expression.
    #[serde(rename = "rule")]
    pub source: String,
    /// What to say when it is false. A `messageExpression` is not used, since it may quote values.
    pub message: Option<String>,
    /// Whether `oldSelf` is an optional value, so that the rule runs on a create too.
    #[serde(default, deserialize_with = "or_default")]
    pub optional_old_self: bool,
    field_path: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Option<Arc<Compiled>>>,
}

#[derive(Debug)]
struct Compiled {
    expression: IdedExpr,
    /// Whether it calls only what the library is sure to have. If not, an error may be one that a call which
    /// could not be made would have prevented.
    is_plain: bool,
}

/// Rules are the same if their expressions are, whatever they say.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, self.optional_old_self) == (&other.source, other.optional_old_self)
    }
}

/// The expression on one line, in backquotes.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.source.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

impl Rule {
    /// Whether the expression has `name` as a word of its own.
    pub fn mentions(&self, name: &str) -> bool {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        self.source.contains(name) && self.source.split(|c| !is_word(c)).any(|word| word == name)
    }

    /// Whether it compares a value with the one before.
    pub fn is_transition(&self) -> bool {
        self.mentions("oldSelf")
    }

    /// Whether it is certain that the API server could not parse it either.
    pub fn has_syntax_error(&self) -> bool {
        reach::is_in_reach(&self.source) && self.compiled().is_none()
    }

    fn compiled(&self) -> Option<&Compiled> {
        let compile = || {
            let source = Some(self.source.as_str()).filter(|source| reach::is_in_reach(source))?;
            let program = panic::catch_unwind(|| Program::compile(source).ok()).ok()??;
            let is_plain = program.references().functions().into_iter().all(environment::is_plain);
            let mut expression = program.expression().clone();
            budget::meter(&mut expression);
            Some(Arc::new(Compiled { expression, is_plain }))
        };
        self.compiled.get_or_init(compile).as_deref()
    }

    fn evaluate(&self, scope: &Context, at: &Trail, budget: &Budget) -> Option<Problem> {
        let skipped = |why: &str| {
            Some(Problem::new(at, ProblemKind::Skipped, format!("the rule {self} was skipped: {why}")))
        };
        let Some(Compiled { expression, is_plain }) = self.compiled() else {
            return skipped("it cannot be compiled here");
        };
        let failed = |why: &str| format!("the rule {self} cannot be evaluated: {why}");
        budget.begin_rule();
        let message = match panic::catch_unwind(AssertUnwindSafe(|| scope.resolve(expression))) {
            _ if budget.is_out_of_turns() => {
                failed(&format!("its loops pass the limit of {TURN_LIMIT} turns, so no further rule is run"))
            }
            _ if budget.is_out_of_time() => {
                return skipped(&format!("the object's rules pass the limit of {} s", TIME_LIMIT.as_secs()));
            }
            Ok(Ok(cel::Value::Bool(true))) => return None,
            Ok(Ok(cel::Value::Bool(false))) => {
                self.message.clone().unwrap_or_else(|| format!("must satisfy {self}"))
            }
            Ok(Err(ExecutionError::UndeclaredReference(name))) => {
                return skipped(&format!("{name} is not available here"));
            }
            Ok(Err(ExecutionError::NoSuchKey(key))) if *is_plain && self.mentions(&key) => {
                failed(&format!("{key} is not set"))
            }
            Ok(Err(ExecutionError::NoSuchKey(_))) if *is_plain => failed("a key is missing"),
            Ok(Err(ExecutionError::IndexOutOfBounds(_))) if *is_plain => failed("a list is too short"),
            Ok(Err(ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_))) if *is_plain => {
                failed("it divides by zero")
            }
            _ => return skipped("it cannot be evaluated here"),
        };
        let mut problem = Problem::new(at, ProblemKind::Rule, message);
        problem.path.0.extend(self.field_path.as_deref().into_iter().flat_map(field_path));
        Some(problem)
    }
}

/// The steps of a path such as `.a['b.c']`.
fn field_path(mut rest: &str) -> impl Iterator<Item = Step> {
    std::iter::from_fn(move || {
        let key;
        (key, rest) = match rest.strip_prefix("['") {
            Some(quoted) => quoted.split_once("']")?,
            None => rest
                .strip_prefix('.')
                .map(|name| name.split_at(name.find(['.', '[']).unwrap_or(name.len())))?,
        };
        Some(Step::Key(key.into()))
    })
}

/// Runs the rules of `schema`, and of all below it, on `value`.
pub fn check(schema: &Schema, value: &Json, at: &Trail, write: Write, problems: &mut Vec<Problem>) {
    check_within(&Budget::new(), schema, value, at, write, problems);
}

fn check_within(
    budget: &Budget,
    schema: &Schema,
    value: &Json,
    at: &Trail,
    write: Write,
    problems: &mut Vec<Problem>,
) {
    if value.is_null() || budget.is_spent() {
        return;
    }
    let runs = |rule: &&Rule| write == Write::Unchanged || rule.optional_old_self || !rule.is_transition();
    let mut rules = schema.rules.iter().filter(runs).peekable();
    if rules.peek().is_some() {
        let this = value::convert(Some(schema), value, at.is_root());
        let mut scope = environment::functions().new_inner_scope();
        scope.set_variable_resolver(budget);
        scope.add_variable_from_value("self", this.clone());
        for rule in rules.take_while(|_| !budget.is_spent()) {
            if rule.optional_old_self {
                let old = if write == Write::Create {
                    OptionalValue::none()
                } else {
                    OptionalValue::of(this.clone())
                };
                scope.add_variable_from_value("oldSelf", cel::Value::Opaque(Arc::new(old)));
            } else if write == Write::Unchanged {
                scope.add_variable_from_value("oldSelf", this.clone());
            }
            problems.extend(rule.evaluate(&scope, at, budget));
        }
    }
    match (value, &schema.items) {
        (Json::Array(items), Some(item_schema)) => {
            // Only the items of a map can be matched with those before.
            let write = if schema.list_type == Some(ListType::Map) { write } else { Write::Create };
            for (index, item) in items.iter().enumerate() {
                check_within(budget, item_schema, item, &at.index(index), write, problems);
            }
        }
        (Json::Object(fields), _) => {
            for (name, field) in fields {
                if let Some(schema) = schema.member(name) {
                    check_within(budget, schema, field, &at.key(name), write, problems);
                }
            }
        }
        _ => {}
    }
}
