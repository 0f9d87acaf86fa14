//! The functions that rules may call.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use kube_cel::{
    KubeCelExt,
    cel::{Context, ExecutionError, FunctionContext, Value, extractors::This, functions},
};

use crate::pattern::Pattern;

/// A rule may take its pattern from the object, so there is no end to them.
const PATTERN_LIMIT: usize = 1000;

pub fn functions() -> &'static Context<'static> {
    static FUNCTIONS: LazyLock<Context> = LazyLock::new(|| {
        let mut context = Context::default().with_all();
        context.add_function("size", size);
        context.add_function("matches", matches);
        context
    });
    &FUNCTIONS
}

/// Whether `function` is an operator or one of CEL's oldest functions.
pub fn is_plain(function: &str) -> bool {
    !function.starts_with(char::is_alphabetic)
        || matches!(function, "size" | "contains" | "startsWith" | "endsWith" | "matches")
}

/// The library's counts a string's bytes rather than its characters, and hides an error in its argument.
fn size(call: &FunctionContext) -> Result<i64, ExecutionError> {
    let this = match (&call.this, call.args) {
        (Some(this), []) => this.clone(),
        (None, [argument]) => call.ptx.resolve(argument)?,
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    match this {
        Value::String(text) => Ok(text.chars().count() as i64),
        other => functions::size(call, This(other)),
    }
}

/// The library's reads Rust's syntax, and compiles the pattern on every call.
fn matches(This(text): This<Arc<String>>, source: Arc<String>) -> Result<bool, ExecutionError> {
    static PATTERNS: LazyLock<Mutex<HashMap<Arc<String>, Arc<Pattern>>>> = LazyLock::new(Mutex::default);
    let pattern = {
        let mut patterns = PATTERNS.lock().unwrap_or_else(PoisonError::into_inner);
        if patterns.len() > PATTERN_LIMIT {
            patterns.clear();
        }
        patterns.entry(source).or_insert_with_key(|source| Arc::new(source.to_string().into())).clone()
    };
    pattern.matches(&text).ok_or_else(|| ExecutionError::function_error("matches", "unknown syntax"))
}
