//! All that a template can call. None of it reaches a file, the network, the environment or a clock.

use std::sync::LazyLock;

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value, escape_formatter,
    filters as builtin,
    syntax::SyntaxConfig,
    value::{Rest, ValueKind, from_args},
};

use super::{
    error::refuse,
    filters::{encoding, password, pem, pkcs12, structure},
    source::Source,
    strict::{self, Need},
};

const RECURSION_LIMIT: usize = 200;

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(syntax());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_recursion_limit(RECURSION_LIMIT);
    // It names the expression that was undefined. The variables that it also collects are never shown.
    environment.set_debug(true);
    environment.set_formatter(format);
    environment.set_unknown_method_callback(method);
    environment.remove_global("debug");
    environment.remove_filter("pprint");

    environment.add_test("defined", |value: &Value| !Source::is_undefined(value));
    environment.add_test("undefined", Source::is_undefined);
    environment.add_filter("default", default);
    environment.add_filter("d", default);

    strict::harden(&mut environment);
    environment.add_filter("b64decode", encoding::b64decode);
    environment.add_filter("b64encode", encoding::b64encode);
    environment.add_filter("md5", encoding::md5);
    environment.add_filter("quote", encoding::quote);
    environment.add_filter("sha1", encoding::sha1);
    environment.add_filter("sha256", encoding::sha256);
    environment.add_filter("sha512", encoding::sha512);
    environment.add_filter("urldecode", encoding::urldecode);
    environment.add_filter("urlencode", encoding::urlencode);
    environment.add_filter("dockerconfigjson", structure::dockerconfigjson);
    environment.add_filter("fromjson", structure::fromjson);
    environment.add_filter("fromyaml", structure::fromyaml);
    environment.add_filter("toyaml", structure::toyaml);
    environment.add_filter("bcrypt", password::bcrypt);
    environment.add_filter("htpasswd", password::htpasswd);
    environment.add_filter("pem", pem::select);
    environment.add_filter("pkcs12", pkcs12::pkcs12);
    environment
});

pub fn with_fuel<'a>(fuel: u64) -> Environment<'a> {
    let mut environment = ENVIRONMENT.clone();
    environment.set_fuel(Some(fuel));
    environment
}

/// Jinja's own, except that a file keeps its last newline.
pub fn syntax() -> SyntaxConfig {
    static SYNTAX: LazyLock<SyntaxConfig> = LazyLock::new(|| {
        SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the delimiters are the default")
    });
    SYNTAX.clone()
}

fn format(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    if value.is_none() {
        return Err(refuse("none has no text; tojson writes it as null"));
    }
    if value.as_object().is_some() {
        strict::check(state, value, Need::Text)?;
    }
    escape_formatter(output, state, value)
}

fn default(state: &State, value: &Value, args: Rest<Value>) -> Result<Value, Error> {
    builtin::default(state, if Source::is_undefined(value) { &Value::UNDEFINED } else { value }, args)
}

/// The Python methods that Jinja templates commonly use.
fn method(state: &mut State, value: &Value, name: &str, args: &[Value]) -> Result<Value, Error> {
    let all = [std::slice::from_ref(value), args].concat();
    match (value.kind(), name) {
        (ValueKind::Map, "get") => {
            let (key, default): (&Value, Option<&Value>) = from_args(args)?;
            strict::check(state, key, Need::Defined)?;
            let found = value.get_item(key)?;
            Ok(if found.is_undefined() { default.cloned().unwrap_or(Value::from(())) } else { found })
        }
        (ValueKind::Map, "items") => state.apply_filter("items", &all),
        (ValueKind::Map, "keys") => state.apply_filter("list", &all),
        (ValueKind::Map, "values") => value.try_iter()?.map(|key| value.get_item(&key)).collect(),
        (ValueKind::String, "lower" | "replace" | "split" | "upper") => state.apply_filter(name, &all),
        (ValueKind::String, "splitlines") => state.apply_filter("lines", &all),
        (ValueKind::String, "strip") => state.apply_filter("trim", &all),
        (ValueKind::String, "startswith") => state.perform_test("startingwith", &all).map(Value::from),
        (ValueKind::String, "endswith") => state.perform_test("endingwith", &all).map(Value::from),
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new release of the engine must not bring a way out unseen.
    #[test]
    fn nothing_else_can_be_called() {
        let description = format!("{:?}", *ENVIRONMENT);
        let names = |field: &str| {
            let list = description.split(&format!("{field}: [")).nth(1).unwrap().split(']').next().unwrap();
            list.replace(['"', ','], "")
        };
        assert_eq!(
            names("filters"),
            "abs attr b64decode b64encode batch bcrypt bool capitalize chain count d default dictsort \
             dockerconfigjson e escape first float format fromjson fromyaml groupby htpasswd indent int items \
             join last length lines list lower map max md5 min pem pkcs12 quote reject rejectattr replace \
             reverse round safe select selectattr sha1 sha256 sha512 slice sort split string sum title tojson \
             toyaml trim unique upper urldecode urlencode zip"
        );
        assert_eq!(
            names("tests"),
            "!= < <= == > >= boolean defined divisibleby endingwith eq equalto escaped even false filter float \
             ge greaterthan gt in int integer iterable le lessthan lower lt mapping ne none number odd safe \
             sameas sequence startingwith string test true undefined upper"
        );
        let functions: Vec<&str> = ENVIRONMENT.globals().map(|(name, _)| name).collect();
        assert_eq!(functions, ["dict", "namespace", "range"]);
    }
}
