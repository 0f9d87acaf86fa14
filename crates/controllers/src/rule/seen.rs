//! The little that is kept of another controller's object.

use std::{collections::HashSet, sync::Arc};

use marline_api::{
    Json,
    annotations::is_addressed_to_marline,
    meta::Meta,
    rule::{IN_USE, NUDGE, Nudge, Reference},
};
use marline_kong::KongKind;
use marline_refs::{Access, Edge, Facet, Id};

use parking_lot::Mutex;

use super::plan::{Plan, namespaces};

/// The most references that one object may have.
pub const LIMIT: usize = 1000;

#[derive(Default)]
pub struct Seen {
    /// The references under each of the plan's paths, but for those that `kong` has.
    pub references: Box<[Box<[Arc<Reference>]>]>,
    pub kong: marline_kong::Object,
    /// Whether it has more references than the [`LIMIT`], so that none is kept.
    pub is_too_large: bool,
    /// The last nudge that it carries.
    pub nudge: Option<Nudge>,
}

/// Holds each reference once, since most objects of a kind name the same config and many the same Secret.
#[derive(Default)]
pub struct Pool(Mutex<HashSet<Arc<Reference>>>);

impl Pool {
    fn share(&self, reference: Reference) -> Arc<Reference> {
        let mut pool = self.0.lock();
        if let Some(shared) = pool.get(&reference) {
            return shared.clone();
        }
        // With room for as many again afterwards, cleaning costs each reference a constant.
        if pool.len() == pool.capacity() {
            pool.retain(|shared| Arc::strong_count(shared) > 1);
            let kept = pool.len();
            pool.reserve(kept);
        }
        let shared = Arc::new(reference);
        pool.insert(shared.clone());
        shared
    }
}

impl Seen {
    /// Reads the object `id` and trims its metadata. Gives nothing if `plan` has no use for it.
    pub fn read(plan: &Plan, pool: &Pool, id: &Id, meta: &mut Meta, json: &[u8]) -> Option<Self> {
        let mut seen = Self::default();
        if plan.kong.is_some() || !plan.rules.is_empty() {
            let (id, object) =
                (id.facet(Facet::Own), serde_json::from_slice::<Json>(json).unwrap_or_default());
            seen.kong = plan
                .kong
                .map(|kind| marline_kong::Object::parse(kind, &id.namespace, &object))
                .unwrap_or_default();
            let of_kong = seen.kong.references();
            let references = plan.paths.iter().map(|paths| {
                let mut references = paths.references(&id, &object, &plan.installed);
                references.retain(|reference| {
                    of_kong.iter().take(LIMIT).all(|other| *other.field != *reference.field)
                });
                references.into_iter().map(|reference| pool.share(reference)).collect::<Box<[_]>>()
            });
            seen.references = references.collect();
            if of_kong.is_empty() && plan.rules.is_empty() && !plan.is_target {
                return None;
            }
            if of_kong.len() + seen.references.iter().map(|found| found.len()).max().unwrap_or(0) > LIMIT {
                seen = Self { is_too_large: true, ..Self::default() };
            }
        }
        seen.nudge = meta.annotations.remove(NUDGE).as_deref().and_then(Nudge::parse);
        trim(meta, plan);
        Some(seen)
    }

    pub fn edges(&self, plan: &Plan, id: &Id) -> Vec<Edge> {
        let found = self.references.iter().flatten().filter(|reference| reference.check().is_ok());
        let of_kong = self.kong.references().into_iter().flat_map(|reference| reference.targets);
        let is_narrowed = plan.rules.iter().any(|rule| plan.is_narrowed(rule));
        let namespace = is_narrowed.then(|| namespaces().kind.id("", &id.namespace));
        let targets = found.map(|reference| reference.target.clone()).chain(of_kong).chain(namespace);
        let edge = |target: Id| {
            if target.is_secret() { Access::Reads.to(target) } else { Access::Observes.to(target) }
        };
        let mut edges: Vec<_> = targets.map(edge).collect();
        edges.sort();
        edges.dedup();
        edges.shrink_to_fit();
        edges
    }
}

/// Equal if there is no need to look again. A nudge counts, since it may be one whose reply was lost. Any
/// other change to a plugin of Kong's shows in its generation.
impl PartialEq for Seen {
    fn eq(&self, other: &Self) -> bool {
        (&self.references, self.is_too_large, self.nudge)
            == (&other.references, other.is_too_large, other.nudge)
            && self.kong.references() == other.kong.references()
    }
}

/// Leaves what other objects depend on: a namespace's labels, and a target's marks and consent.
fn trim(meta: &mut Meta, plan: &Plan) {
    let is_namespace = plan.resource.kind == namespaces().kind;
    // A map that is merely emptied keeps its memory.
    let (labels, annotations) = (std::mem::take(&mut meta.labels), std::mem::take(&mut meta.annotations));
    if plan.is_target {
        meta.labels.extend(labels.into_iter().filter(|(key, _)| is_namespace || key == IN_USE));
        meta.annotations.extend(annotations.into_iter().filter(|(key, _)| is_addressed_to_marline(key)));
    }
    if !plan.kong.is_some_and(KongKind::is_plugin) {
        meta.generation = 0;
    }
    (meta.finalizers, meta.owner_references) = Default::default();
}

#[cfg(test)]
mod tests {
    use marline_api::rule::Role;

    use super::*;

    #[test]
    fn a_pool_shares_what_is_held_and_drops_what_is_not() {
        let reference = |n: usize| {
            let target = Id::secret("a", &n.to_string());
            Reference { field: "secretRef".into(), target, key: None, optional: false, role: Role::Secret }
        };
        let pool = Pool::default();
        let held = pool.share(reference(0));
        (1..1000).for_each(|n| drop(pool.share(reference(n))));
        assert!(Arc::ptr_eq(&held, &pool.share(reference(0))) && pool.0.lock().len() < 10);
    }
}
