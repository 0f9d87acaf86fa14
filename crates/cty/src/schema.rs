//! One model of a provider's schema, for nested blocks and nested attributes alike.

use std::collections::BTreeMap;

use crate::{Path, Step, Type};

/// The schema of a resource type or of a provider's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    /// Rises when stored state needs an upgrade.
    pub version: i64,
    /// The top-level fields.
    pub block: Block,
}

/// The fields of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Attributes and nested blocks, by name.
    pub fields: BTreeMap<String, Field>,
    /// The provider's documentation.
    pub description: String,
}

/// An attribute or a nested block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// What it holds.
    pub shape: Shape,
    /// The configuration must set it.
    pub required: bool,
    /// The configuration may set it.
    pub optional: bool,
    /// The provider sets it when the configuration does not.
    pub computed: bool,
    /// The provider marks it as secret.
    pub sensitive: bool,
    /// It is sent in the configuration and never kept in state.
    pub write_only: bool,
    /// The provider means to remove it.
    pub deprecated: bool,
    /// The provider's documentation.
    pub description: String,
}

/// What a [`Field`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A value described by its type alone.
    Plain(Type),
    /// Objects whose fields have flags of their own.
    Nested(Nested),
}

/// A nested block, or a nested attribute of protocol 6.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nested {
    /// The fields of each object.
    pub block: Block,
    /// How the objects are collected.
    pub nesting: Nesting,
    /// The fewest objects allowed.
    pub min_items: usize,
    /// The most objects allowed; 0 sets no limit.
    pub max_items: usize,
    /// An absent block is empty, where an absent attribute is null.
    pub is_block: bool,
}

/// How a [`Nested`] field collects its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// One object, or null.
    Single,
    /// A list of objects.
    List,
    /// A set of objects.
    Set,
    /// A map of objects.
    Map,
    /// One object that is never null.
    Group,
}

impl Block {
    /// The object type of this block's values.
    pub fn ty(&self) -> Type {
        Type::Object(self.fields.iter().map(|(name, field)| (name.clone(), field.shape.ty())).collect())
    }

    /// The innermost field that `path` leads to or into.
    pub fn field(&self, path: &Path) -> Option<&Field> {
        let mut names = path.0.iter().filter_map(|step| match step {
            Step::Attribute(name) => Some(name),
            Step::Key(_) | Step::Index(_) => None,
        });
        let mut field = self.fields.get(names.next()?)?;
        while let (Shape::Nested(nested), Some(name)) = (&field.shape, names.next()) {
            field = nested.block.fields.get(name)?;
        }
        Some(field)
    }
}

impl Field {
    /// A field with no flag set and no description.
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            required: false,
            optional: false,
            computed: false,
            sensitive: false,
            write_only: false,
            deprecated: false,
            description: String::new(),
        }
    }
}

impl Shape {
    /// The type of a field's values.
    pub fn ty(&self) -> Type {
        match self {
            Self::Plain(ty) => ty.clone(),
            Self::Nested(nested) => nested.ty(),
        }
    }
}

impl Nested {
    pub(crate) fn ty(&self) -> Type {
        let object = self.block.ty();
        match self.nesting {
            Nesting::Single | Nesting::Group => object,
            // Such blocks may differ in type, so Terraform sends a tuple or an object, with its type.
            Nesting::List | Nesting::Map if self.is_block && object.has_dynamic() => Type::Dynamic,
            Nesting::List => Type::List(object.into()),
            Nesting::Set => Type::Set(object.into()),
            Nesting::Map => Type::Map(object.into()),
        }
    }
}
