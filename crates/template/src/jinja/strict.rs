//! Makes undefined an error where the engine's strict mode lets it pass as `""` or `null`.

use minijinja::{
    Environment, Error, State, Value, filters as builtin,
    value::{Kwargs, Rest, StringInput, ValueKind, ValueOrKwargs},
};

use super::{binary, error::refuse};

const DEPTH_LIMIT: usize = 128;

/// What a value has to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Defined.
    Defined,
    /// Defined throughout, and not endless.
    Whole,
    /// Whole, and free of binary strings.
    Text,
}

/// Puts a check of their arguments before the built-in filters that lack one, or that do not say
/// which argument was undefined.
pub fn harden(environment: &mut Environment) {
    for (name, filter, need) in [
        ("abs", Value::from_function(builtin::abs), Need::Defined),
        ("chain", Value::from_function(builtin::chain), Need::Defined),
        ("dictsort", Value::from_function(builtin::dictsort), Need::Defined),
        ("indent", Value::from_function(builtin::indent), Need::Whole),
        ("lines", Value::from_function(builtin::lines), Need::Defined),
        ("list", Value::from_function(builtin::list), Need::Defined),
        ("max", Value::from_function(builtin::max), Need::Defined),
        ("min", Value::from_function(builtin::min), Need::Defined),
        ("round", Value::from_function(builtin::round), Need::Defined),
        ("sort", Value::from_function(builtin::sort), Need::Defined),
        ("split", Value::from_function(builtin::split), Need::Defined),
        ("trim", Value::from_function(builtin::trim), Need::Defined),
        ("zip", Value::from_function(builtin::zip), Need::Defined),
        ("e", Value::from_function(builtin::escape), Need::Whole),
        ("escape", Value::from_function(builtin::escape), Need::Whole),
        ("format", Value::from_function(builtin::format), Need::Whole),
        ("join", Value::from_function(join), Need::Defined),
        ("string", Value::from_function(builtin::string), Need::Whole),
        ("tojson", Value::from_function(builtin::tojson), Need::Text),
    ] {
        environment.add_filter(name, move |state: &mut State, args: Rest<ValueOrKwargs>| {
            let args = args.into_values();
            args.iter().try_for_each(|arg| check(state, arg, need))?;
            filter.call(state, &args)
        });
    }
}

/// Fails unless `value` is what is needed.
pub fn check(state: &State, value: &Value, need: Need) -> Result<(), Error> {
    let mut pending = vec![(value.clone(), 0)];
    while let Some((value, depth)) = pending.pop() {
        match value.kind() {
            // The engine's own error names the expression.
            ValueKind::Undefined => drop(StringInput::new(state, &value)?),
            _ if need == Need::Defined => {}
            ValueKind::String => {
                // Paid in advance: a list can hold one long string any number of times.
                let text = value.as_str().unwrap_or_default();
                state.consume_fuel(text.len() as u64 / 64)?;
                if need == Need::Text && binary::is_escaped(text) {
                    return Err(not_text());
                }
            }
            _ if depth > DEPTH_LIMIT => {
                return Err(refuse(format!("a value is nested more than {DEPTH_LIMIT} deep")));
            }
            kind @ (ValueKind::Map | ValueKind::Seq | ValueKind::Iterable) => {
                for item in value.try_iter()? {
                    state.consume_fuel(1)?;
                    if kind == ValueKind::Map {
                        pending.push((value.get_item(&item)?, depth + 1));
                    }
                    pending.push((item, depth + 1));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn not_text() -> Error {
    refuse("a value is binary where text is needed; b64encode turns it into text")
}

/// Picks the attribute first, so that what is checked is what is joined.
fn join(
    state: &mut State,
    items: &Value,
    joiner: Option<StringInput>,
    attribute: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let items = match attribute.or(named.get("attribute")?) {
        Some(path) => {
            state.apply_filter("map", &[items.clone(), Kwargs::from_iter([("attribute", path)]).into()])?
        }
        // Of a mapping, only the keys are joined.
        None => state.apply_filter("list", std::slice::from_ref(items))?,
    };
    check(state, &items, Need::Whole)?;
    let joiner = joiner.or(named.get("d")?);
    named.assert_all_used()?;
    builtin::join(state, &items, joiner, None, Kwargs::from_iter::<[(&str, Value); 0]>([]))
}
