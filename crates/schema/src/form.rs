//! From a Terraform schema to Marline's fields.

use marline_api::form::{Field, Input, Secrecy, Type};
use marline_cty::{self as cty, Block, Nesting, Shape};

/// The fields of a resource type or of a provider's settings.
pub fn fields(block: &Block) -> Vec<Field> {
    let mut fields = nested_fields(block);
    // Older providers call `id` optional, and refuse a configuration that sets it.
    for id in fields.iter_mut().filter(|field| field.argument == "id" && field.input == Input::Optional) {
        id.input = Input::None;
    }
    fields
}

fn nested_fields(block: &Block) -> Vec<Field> {
    block.fields.iter().map(|(name, field)| convert(name, field)).collect()
}

fn convert(name: &str, field: &cty::Field) -> Field {
    let ty = match &field.shape {
        Shape::Plain(ty) => plain(ty),
        Shape::Nested(nested) => {
            let object = Type::Object(nested_fields(&nested.block));
            match nested.nesting {
                Nesting::Map => Type::Map(object.into()),
                Nesting::List | Nesting::Set if nested.max_items != 1 => Type::List(object.into()),
                _ => object,
            }
        }
    };
    let input = match (field.required, field.optional) {
        (true, _) => Input::Required,
        (_, true) => Input::Optional,
        _ => Input::None,
    };
    let secrecy = match (field.sensitive, field.write_only) {
        (true, _) => Secrecy::Secret,
        (_, true) => Secrecy::SecretOrInline,
        _ => Secrecy::Public,
    };
    Field { description: field.description.clone(), input, secrecy, ..Field::new(name, ty) }
}

fn plain(ty: &cty::Type) -> Type {
    match ty {
        cty::Type::String => Type::String,
        cty::Type::Number => Type::Number,
        cty::Type::Bool => Type::Bool,
        cty::Type::Dynamic => Type::Any,
        cty::Type::Tuple(_) => Type::List(Type::Any.into()),
        cty::Type::List(item) => Type::List(plain(item).into()),
        cty::Type::Set(item) => Type::Set(plain(item).into()),
        cty::Type::Map(item) => Type::Map(plain(item).into()),
        cty::Type::Object(fields) => {
            Type::Object(fields.iter().map(|(name, ty)| Field::new(name, plain(ty))).collect())
        }
    }
}
