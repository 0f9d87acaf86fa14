//! Finds the fields of a value by what the schema says of them, at any depth.

use crate::{Block, Field, Nested, Nesting, Path, Shape, Step, Value};

/// One field of one object within a value.
pub struct Place<'a> {
    /// The way to the object.
    pub object: Path,
    /// The schema of the object.
    pub block: &'a Block,
    /// The name of the field.
    pub name: &'a str,
}

impl Place<'_> {
    /// The way to the field.
    pub fn path(&self) -> Path {
        self.object.clone().attribute(self.name)
    }
}

impl Block {
    /// The outermost fields of `object` that are `wanted`.
    pub fn find(&self, object: &Value, wanted: impl Fn(&Field, &Value) -> bool) -> Vec<Place<'_>> {
        let mut places = Vec::new();
        self.search(&Path::default(), object, &wanted, &mut places);
        places
    }

    /// Makes a provider's state fit to keep: no write-only value, and no null in place of "no blocks".
    pub fn tidy(&self, state: &mut Value) {
        let is_untidy = |field: &Field, value: &Value| match value.is_null() {
            true => matches!(&field.shape, Shape::Nested(nested) if !nested.absent().is_null()),
            false => field.write_only,
        };
        for place in self.find(state, is_untidy) {
            let unset = match &place.block.fields[place.name].shape {
                Shape::Nested(nested) => nested.absent(),
                Shape::Plain(_) => Value::Null,
            };
            state.set(&place.path(), unset);
        }
    }

    fn search<'a>(
        &'a self,
        path: &Path,
        object: &Value,
        wanted: &dyn Fn(&Field, &Value) -> bool,
        places: &mut Vec<Place<'a>>,
    ) {
        if !matches!(object.bare(), Value::Map(_)) {
            return;
        }
        for (name, field) in &self.fields {
            let value = object.attribute(name);
            if wanted(field, value) {
                places.push(Place { object: path.clone(), block: self, name });
            } else if let Shape::Nested(nested) = &field.shape {
                for (step, object) in nested.objects(value) {
                    let mut path = path.clone().attribute(name);
                    path.0.extend(step);
                    nested.block.search(&path, object, wanted, places);
                }
            }
        }
    }
}

impl Nested {
    /// The objects in `value`, each with the step that leads to it.
    pub(crate) fn objects<'a>(&self, value: &'a Value) -> Vec<(Option<Step>, &'a Value)> {
        match (self.nesting, value.bare()) {
            (Nesting::Single | Nesting::Group, object @ Value::Map(_)) => vec![(None, object)],
            (_, Value::List(items)) => {
                items.iter().enumerate().map(|(index, item)| (Some(Step::Index(index)), item)).collect()
            }
            (_, Value::Map(items)) => {
                items.iter().map(|(key, item)| (Some(Step::Key(key.clone())), item)).collect()
            }
            _ => Vec::new(),
        }
    }
}
