//! The proposed new state: the client's half of a plan, to which the provider adds defaults and unknowns.

use crate::{Block, Field, Nested, Nesting, Shape, Value};

impl Block {
    /// The configuration, with the computed values that it leaves open taken from the prior state.
    pub fn propose(&self, prior: &Value, config: &Value) -> Value {
        if !matches!(config, Value::Map(_)) {
            return config.clone();
        }
        let fields = self.fields.iter().map(|(name, field)| {
            (name.clone(), field.propose(prior.attribute(name), config.attribute(name)))
        });
        Value::Map(fields.collect())
    }

    /// Whether the two differ only in computed values that `config` leaves open.
    fn explains(&self, prior: &Value, config: &Value) -> bool {
        prior.is_null() == config.is_null()
            && self
                .fields
                .iter()
                .all(|(name, field)| field.explains(prior.attribute(name), config.attribute(name)))
    }

    /// Whether `object` holds a value that only a configuration can have set.
    fn was_configured(&self, object: &Value) -> bool {
        self.fields.iter().any(|(name, field)| {
            let value = object.attribute(name);
            !value.is_null() && (!field.computed || field.holds_configured(value))
        })
    }
}

impl Field {
    fn propose(&self, prior: &Value, config: &Value) -> Value {
        if self.computed && config.is_null() {
            let removed = self.optional && self.holds_configured(prior);
            return if removed { Value::Null } else { prior.clone() };
        }
        match &self.shape {
            Shape::Plain(_) => config.clone(),
            Shape::Nested(nested) => nested.propose(prior, config),
        }
    }

    fn explains(&self, prior: &Value, config: &Value) -> bool {
        (self.computed && config.is_null())
            || self.shape.ty().equal(prior, config)
            || matches!(&self.shape, Shape::Nested(nested) if nested.explains(prior, config))
    }

    fn holds_configured(&self, value: &Value) -> bool {
        let Shape::Nested(Nested { block, nesting, .. }) = &self.shape else { return false };
        match (nesting, value.bare()) {
            (Nesting::Map, Value::Map(entries)) => {
                entries.values().any(|object| block.was_configured(object))
            }
            (_, Value::List(items)) => items.iter().any(|object| block.was_configured(object)),
            (_, object) => block.was_configured(object),
        }
    }
}

impl Nested {
    /// The configuration decides which objects exist; each is merged with its prior partner, if it has one.
    fn propose(&self, prior: &Value, config: &Value) -> Value {
        let block = &self.block;
        let prior_items = match prior.bare() {
            Value::List(items) => items.as_slice(),
            _ => &[],
        };
        match (self.nesting, config) {
            (_, Value::Dynamic(ty, config)) => Value::Dynamic(ty.clone(), self.propose(prior, config).into()),
            (Nesting::Single | Nesting::Group, _) => block.propose(prior, config),
            (Nesting::List, Value::List(items)) => {
                let propose =
                    |(i, item)| block.propose(prior_items.get::<usize>(i).unwrap_or(&Value::Null), item);
                Value::List(items.iter().enumerate().map(propose).collect())
            }
            (Nesting::Set, Value::List(items)) => {
                let mut unpaired: Vec<_> = prior_items.iter().collect();
                let items = items.iter().map(|item| {
                    let partner = unpaired.iter().position(|prior| block.explains(prior, item));
                    block.propose(partner.map_or(&Value::Null, |index| unpaired.remove(index)), item)
                });
                Value::List(block.ty().distinct(items.collect()))
            }
            (Nesting::Map, Value::Map(entries)) => Value::Map(
                entries
                    .iter()
                    .map(|(key, item)| (key.clone(), block.propose(prior.attribute(key), item)))
                    .collect(),
            ),
            _ => config.clone(),
        }
    }

    fn explains(&self, prior: &Value, config: &Value) -> bool {
        let explains = |(prior, config)| self.block.explains(prior, config);
        match (self.nesting, prior.bare(), config.bare()) {
            (Nesting::Single | Nesting::Group, ..) => explains((prior, config)),
            (Nesting::List, Value::List(prior), Value::List(config)) => {
                prior.len() == config.len() && prior.iter().zip(config).all(explains)
            }
            (Nesting::Map, Value::Map(prior), Value::Map(config)) => {
                prior.keys().eq(config.keys()) && prior.values().zip(config.values()).all(explains)
            }
            // Like Terraform, do not pair the elements of a set within a set.
            _ => false,
        }
    }
}
