//! The fields of a managed kind, and the way between what users type and what drivers take.
//!
//! Users write camelCase and refer to Secrets and other resources. Drivers take *arguments* and return
//! *attributes*: plain JSON under the driver's own names, with every reference replaced by its value.

mod collect;
mod project;

pub use collect::{Resolver, SecretReader, collect};
pub use project::{completed, filled, public, secrets};

use heck::ToLowerCamelCase;

use crate::{
    Json,
    resource::{Resource, Scope},
};

/// One argument or attribute.
#[derive(Clone, Debug)]
pub struct Field {
    /// The driver's name for it.
    pub argument: String,
    /// The users' name for it.
    pub name: String,
    /// What `kubectl explain` shows.
    pub description: String,
    /// The shape of its value.
    pub ty: Type,
    /// Whether users set it.
    pub input: Input,
    /// Whether its value is secret.
    pub secrecy: Secrecy,
    /// The resource that can supply its value.
    pub target: Option<Box<Target>>,
    /// Which values users may give it, or each of its items.
    pub allowed: Allowed,
    /// What the API server fills in if they give none.
    pub default: Option<Box<Json>>,
}

/// Which values of its type a field takes.
#[derive(Clone, Copy, Debug)]
pub enum Allowed {
    /// All.
    Any,
    /// These texts.
    OneOf(&'static [&'static str]),
    /// The whole numbers from the first to the second.
    Integers(i32, i32),
}

/// The shape of a value.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants are those of JSON")]
pub enum Type {
    String,
    Number,
    Bool,
    Any,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    /// Named fields. A list of at most one such object means the same.
    Object(Vec<Field>),
}

/// Whether users set a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Only the driver does.
    None,
    /// They may.
    Optional,
    /// They must.
    Required,
}

/// Whether a field's value is secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    /// It stands in spec and status.
    Public,
    /// It comes from a Secret and goes to the connection Secret.
    Secret,
    /// As a secret, but the spec may also hold it.
    SecretOrInline,
}

/// The kind of resource that a field refers to.
#[derive(Clone, Debug)]
pub struct Target {
    /// That kind in each scope, in the order of [`Scope::BOTH`].
    pub resources: [Resource; 2],
    /// The field of its `status.atProvider` that gives the value; without one, its external name.
    pub value: Option<String>,
}

impl Target {
    /// The kind that a resource of `scope` refers to.
    pub fn resource(&self, scope: Scope) -> &Resource {
        &self.resources[scope as usize]
    }
}

impl Field {
    /// An optional, public field.
    pub fn new(argument: &str, ty: Type) -> Self {
        Self {
            argument: argument.to_owned(),
            name: argument.to_lower_camel_case(),
            description: String::new(),
            ty,
            input: Input::Optional,
            secrecy: Secrecy::Public,
            target: None,
            allowed: Allowed::Any,
            default: None,
        }
    }

    /// The name under which users refer to a Secret for it.
    pub fn secret_ref(&self) -> String {
        format!("{}SecretRef", self.name)
    }

    /// The name under which users name the resource, or resources, that supply it.
    pub fn resource_ref(&self) -> String {
        format!("{}{}", self.name, if self.ty.is_list() { "Refs" } else { "Ref" })
    }

    /// The name under which users select the resources that supply it.
    pub fn selector(&self) -> String {
        format!("{}Selector", self.name)
    }

    /// Whether it is secret or holds a field that is.
    pub fn has_secret(&self) -> bool {
        self.secrecy != Secrecy::Public || self.ty.fields().iter().any(Self::has_secret)
    }
}

impl Type {
    /// Whether its values are JSON arrays.
    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_))
    }

    /// The fields of the objects that it is or holds.
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Object(fields) => fields,
            Self::List(item) | Self::Set(item) | Self::Map(item) => item.fields(),
            _ => &[],
        }
    }
}

/// The field at `path`, which is argument names joined by dots.
pub fn find_mut<'a>(fields: &'a mut [Field], path: &str) -> Option<&'a mut Field> {
    let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
    let field = fields.iter_mut().find(|field| field.argument == first)?;
    let Some(rest) = rest else { return Some(field) };
    let mut ty = &mut field.ty;
    loop {
        match ty {
            Type::Object(fields) => return find_mut(fields, rest),
            Type::List(item) | Type::Set(item) | Type::Map(item) => ty = item,
            _ => return None,
        }
    }
}

/// A path of argument names as users spell it, below `root`.
pub fn spell(root: &str, mut fields: &[Field], path: &[String]) -> String {
    let mut spelled = root.to_owned();
    for step in path {
        match fields.iter().find(|field| field.argument == *step) {
            Some(field) if field.secrecy == Secrecy::Secret => {
                return format!("{spelled}.{}", field.secret_ref());
            }
            Some(field) => {
                spelled = format!("{spelled}.{}", field.name);
                fields = field.ty.fields();
            }
            None => break,
        }
    }
    spelled
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A form with a secret at the top, a single block, and a list of blocks with a secret in each.
    pub fn sample() -> Vec<Field> {
        let secret = |name, ty| Field { secrecy: Secrecy::Secret, ..Field::new(name, ty) };
        let user = vec![Field::new("user_name", Type::String), secret("api_key", Type::String)];
        vec![
            Field::new("name", Type::String),
            Field::new("tags", Type::Map(Type::String.into())),
            Field::new("net_acl", Type::Object(vec![Field::new("ip_rule", Type::String)])),
            Field::new("users", Type::List(Type::Object(user).into())),
            secret("password", Type::String),
            secret("tokens", Type::List(Type::String.into())),
            secret("headers", Type::Map(Type::String.into())),
        ]
    }

    #[test]
    fn a_drivers_path_is_spelled_as_the_user_did() {
        let spelled = spell("spec", &sample(), &["users".into(), "api_key".into()]);
        assert_eq!(spelled, "spec.users.apiKeySecretRef");
    }
}
