//! Equality by meaning, and what differs between two states.

use std::collections::VecDeque;

use crate::{Block, Path, Step, Type, Value};

impl Type {
    /// Whether two values of this type mean the same. Sets have no order, and an unknown equals nothing.
    pub fn equal(&self, a: &Value, b: &Value) -> bool {
        match (a, b) {
            _ if a.is_null() && b.is_null() => true,
            (Value::Unknown, _) | (_, Value::Unknown) => false,
            (Value::Dynamic(ty, a), Value::Dynamic(other, b)) => ty == other && ty.equal(a, b),
            (Value::Dynamic(ty, a), b) | (b, Value::Dynamic(ty, a)) => ty.equal(a, b),
            (Value::List(a), Value::List(b)) if a.len() == b.len() => match self {
                Self::Set(element) => element.same_members(a, b),
                _ => (0..a.len()).all(|i| self.item(i).unwrap_or(&Self::Dynamic).equal(&a[i], &b[i])),
            },
            (Value::Map(a), Value::Map(b)) => {
                a.keys().eq(b.keys())
                    && a.iter().all(|(key, a)| self.entry(key).unwrap_or(&Self::Dynamic).equal(a, &b[key]))
            }
            _ => a == b,
        }
    }

    /// [`equal`](Self::equal) for the parts at `path`.
    ///
    /// A part that is missing counts as null, and one inside an unknown is unknown.
    pub fn equal_at<'a>(&self, path: &Path, mut a: &'a Value, mut b: &'a Value) -> bool {
        let mut ty = self;
        for step in &path.0 {
            if [a, b].iter().any(|value| matches!(value.bare(), Value::Unknown)) {
                return false;
            }
            if let Value::Dynamic(own, _) = a {
                ty = own;
            }
            let part = match step {
                Step::Attribute(key) | Step::Key(key) => ty.entry(key),
                Step::Index(index) => ty.item(*index),
            };
            ty = part.unwrap_or(&Self::Dynamic);
            [a, b] = [a, b].map(|value| value.child(step).unwrap_or(&Value::Null));
        }
        ty.equal(a, b)
    }

    /// Takes linear time when both sides are in the same order, as they usually are.
    fn same_members(&self, a: &[Value], b: &[Value]) -> bool {
        let mut unmatched: VecDeque<_> = b.iter().collect();
        a.iter().all(|a| {
            let partner = unmatched.iter().position(|b| self.equal(a, b));
            partner.and_then(|index| unmatched.remove(index)).is_some()
        })
    }

    /// Keeps the first of each group of equal values of this type.
    pub(crate) fn distinct(&self, values: Vec<Value>) -> Vec<Value> {
        let mut kept = Vec::with_capacity(values.len());
        for value in values {
            if !kept.iter().any(|other| self.equal(other, &value)) {
                kept.push(value);
            }
        }
        kept
    }
}

impl Block {
    /// The names of the top-level fields that differ. Every field of a null state is null.
    pub fn changed(&self, prior: &Value, planned: &Value) -> Vec<String> {
        self.fields
            .iter()
            .filter(|(name, field)| !field.shape.ty().equal(prior.attribute(name), planned.attribute(name)))
            .map(|(name, _)| name.clone())
            .collect()
    }
}
