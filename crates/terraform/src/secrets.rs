//! The secret values of an argument that a provider keeps in its state.

use marline_cty::{Block, Field, Path, Shape, Step, Value};
use marline_managed::driver::{Fault, FaultClass};

use crate::fault;

/// Where the secret `argument` has its values in `object`.
pub fn paths(block: &Block, argument: &str, object: &Value) -> Vec<Path> {
    let is_set = |value: &Value| !value.is_null() && value.as_str() != Some("");
    let is_secret =
        |field: &Field| field.sensitive && !field.write_only && (field.optional || field.required);
    let mut paths = match block.fields.get(argument) {
        // It may be the mapping that makes it a secret.
        Some(Field { shape: Shape::Plain(_), write_only: false, .. })
            if is_set(object.attribute(argument)) =>
        {
            vec![Path::default().attribute(argument)]
        }
        _ => Vec::from_iter(
            block.find(object, |field, value| is_secret(field) && is_set(value)).iter().map(|it| it.path()),
        ),
    };
    paths.retain(|path| matches!(&path.0[0], Step::Attribute(name) if name == argument));
    paths
}

/// Whether the secret `argument` has a value in `new` that it lacks in `old`. Blocks may have changed places.
pub fn has_new(block: &Block, argument: &str, old: &Value, new: &Value) -> bool {
    let known = paths(block, argument, old);
    paths(block, argument, new).iter().any(|path| {
        let ty = block.field(path).map(|field| field.shape.ty());
        let is_same = |other: &Path| match (&ty, old.get(other), new.get(path)) {
            (Some(ty), Some(old), Some(new)) => {
                fault::names(other) == fault::names(path) && ty.equal(old, new)
            }
            _ => false,
        };
        !known.iter().any(is_same)
    })
}

/// Providers normalise text, and would store another secret than the one given.
pub fn check_text(block: &Block, config: &Value) -> Result<(), Fault> {
    let is_changed = |field: &Field, value: &Value| {
        (field.sensitive || field.write_only)
            && !unicode_normalization::is_nfc(&value.to_plain_json().to_string())
    };
    match block.find(config, is_changed).first() {
        Some(place) => {
            let cause = "the text is not in Unicode's normal form C, so the provider would change it";
            Err(Fault { path: fault::names(&place.path()), ..FaultClass::Invalid.because(cause) })
        }
        None => Ok(()),
    }
}
