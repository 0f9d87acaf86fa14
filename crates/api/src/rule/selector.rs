//! Kubernetes' label selector.

use serde::Deserialize;

use crate::meta::Strings;

/// Picks by labels. An empty one picks everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: Strings,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether it picks everything.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it picks what has those `labels`.
    pub fn matches(&self, labels: &Strings) -> bool {
        let is_met = |Requirement { key, operator, values }: &Requirement| {
            let label = labels.get(key);
            match operator {
                Operator::In => label.is_some_and(|label| values.contains(label)),
                Operator::NotIn => label.is_none_or(|label| !values.contains(label)),
                Operator::Exists => label.is_some(),
                Operator::DoesNotExist => label.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}
