//! What a new definition does to one stored object.

use std::{collections::HashSet, fmt};

use marline_validate::{Crd, Path, Problem, ProblemKind, Step, Version};

use crate::Json;

/// One way in which an object is worse off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Harm {
    /// The field.
    pub path: Path,
    /// What happens to it. It quotes no value.
    pub message: String,
    /// Whether the field holds nothing, and so does the object around it if the field is to stay. Go
    /// controllers write such values for what their user left out.
    pub is_blank: bool,
}

/// What `object`, as read through `old`, would lose under `new`, and what would be wrong with it that was not.
pub fn harms(old: &Version, new: &Crd, object: &Json) -> Vec<Harm> {
    let mut after = object.clone();
    let mut problems = new.version(&old.name).map(|version| version.readmit(&mut after)).unwrap_or_default();
    // Without a webhook the storage version prunes it too. If its own version has gone, that one also checks it.
    if let Some(storage) = new.storage().filter(|storage| storage.name != old.name && !new.has_webhook) {
        let is_successor = !new.version(&old.name).is_some_and(|version| version.served);
        problems.extend(
            storage.readmit(&mut after).into_iter().filter(|problem| is_successor || is_loss(problem)),
        );
    }
    problems.retain(Problem::is_error);
    if problems.is_empty() {
        return Vec::new();
    }
    let identity = |problem: &Problem| (problem.path.clone(), problem.message.clone());
    let mut known: HashSet<_> = old.readmit(&mut object.clone()).iter().map(identity).collect();
    let harm = |problem: Problem| {
        let steps = &problem.path.0[..];
        let (message, judged) = match problem.kind {
            ProblemKind::Unknown { .. } => ("would be erased".into(), Some(steps)),
            ProblemKind::Invalid => (problem.message, steps.split_last().map(|(_, around)| around)),
            _ => (problem.message, None),
        };
        let is_blank = judged.and_then(|steps| find(object, steps)).is_some_and(is_blank);
        Harm { path: problem.path, message, is_blank }
    };
    problems.into_iter().filter(|problem| known.insert(identity(problem))).map(harm).collect()
}

fn is_loss(problem: &Problem) -> bool {
    matches!(problem.kind, ProblemKind::Unknown { .. })
}

fn find<'a>(object: &'a Json, steps: &[Step]) -> Option<&'a Json> {
    steps.iter().try_fold(object, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    })
}

fn is_blank(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.values().all(is_blank),
        Json::Bool(_) | Json::Number(_) => false,
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.0.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}
