//! What a provider promises: a plan that follows the configuration, and a result that follows the plan.

use crate::{Block, Field, Nested, Nesting, Path, Shape, Step, Type, Value};

impl Block {
    /// Where `planned` has a value that is neither the configured one, nor the prior one, nor left to the provider.
    pub fn unasked(&self, prior: &Value, config: &Value, planned: &Value) -> Option<Path> {
        self.fields.iter().find_map(|(name, field)| {
            let path =
                field.unasked(prior.attribute(name), config.attribute(name), planned.attribute(name))?;
            Some(path.under(Step::Attribute(name.clone())))
        })
    }
}

impl Field {
    fn unasked(&self, prior: &Value, config: &Value, planned: &Value) -> Option<Path> {
        let ty = self.shape.ty();
        let is_open = self.computed && config.is_null();
        // A provider keeps the prior value to say that the configured one means the same.
        let is_block = matches!(self.shape, Shape::Nested(Nested { is_block: true, .. }));
        let is_equivalent = !is_block && !config.is_null() && !prior.is_null() && ty.equal(planned, prior);
        if is_open || is_equivalent || (self.write_only && planned.is_null()) || ty.equal(planned, config) {
            return None;
        }
        match &self.shape {
            Shape::Nested(nested) if !config.is_null() => nested.unasked(prior, config, planned),
            _ => Some(Path::default()),
        }
    }
}

impl Nested {
    fn unasked(&self, prior: &Value, config: &Value, planned: &Value) -> Option<Path> {
        // The elements of a set cannot be paired while parts of them are unknown.
        if self.nesting == Nesting::Set && matches!(planned.bare(), Value::List(_)) {
            return None;
        }
        let (configured, planned) = (self.objects(config), self.objects(planned));
        if !configured.iter().map(|(step, _)| step).eq(planned.iter().map(|(step, _)| step)) {
            return Some(Path::default());
        }
        configured.into_iter().zip(planned).find_map(|((step, config), (_, planned))| match step {
            None => self.block.unasked(prior, config, planned),
            Some(step) => {
                let prior = prior.child(&step).unwrap_or(&Value::Null);
                Some(self.block.unasked(prior, config, planned)?.under(step))
            }
        })
    }
}

impl Type {
    /// Where `result` differs from a value that was known in `planned`.
    pub fn unplanned(&self, planned: &Value, result: &Value) -> Option<Path> {
        match (self, planned, result.bare()) {
            (_, Value::Unknown, _) => None,
            (_, Value::Dynamic(ty, planned), _) => ty.unplanned(planned, result),
            (Self::Set(element), Value::List(planned), Value::List(items)) => {
                let fits = |planned, item| element.unplanned(planned, item).is_none();
                // Elements that were unknown may turn out to be equal, so the set can shrink.
                let is_kept = items.len() <= planned.len()
                    && planned.iter().all(|planned| items.iter().any(|item| fits(planned, item)))
                    && items.iter().all(|item| planned.iter().any(|planned| fits(planned, item)));
                (!is_kept).then(Path::default)
            }
            (_, Value::List(planned), Value::List(items)) if planned.len() == items.len() => {
                planned.iter().zip(items).enumerate().find_map(|(index, (planned, item))| {
                    let path = self.item(index).unwrap_or(&Self::Dynamic).unplanned(planned, item)?;
                    Some(path.under(Step::Index(index)))
                })
            }
            (_, Value::Map(planned), Value::Map(entries)) if planned.keys().eq(entries.keys()) => {
                let step = if matches!(self, Self::Object(_)) { Step::Attribute } else { Step::Key };
                planned.iter().find_map(|(key, planned)| {
                    let path = self.entry(key).unwrap_or(&Self::Dynamic).unplanned(planned, &entries[key])?;
                    Some(path.under(step(key.clone())))
                })
            }
            (_, planned, result) => (planned != result).then(Path::default),
        }
    }
}
