//! Finds objects by label, and by a name that is nearly right, without looking at all of them each time.

use std::{collections::HashMap, sync::OnceLock};

use marline_api::meta::Strings;
use marline_refs::Id;
use marline_validate::nearest;

use super::World;
use crate::{object::Object, reference::Consent, source::Target};

/// About how many names are compared in all, to make suggestions.
const COMPARISONS: usize = 200_000;

/// All objects of a kind in a namespace, as an id with no name, and maybe a label that they have.
type Labelled = (Id, Option<(String, String)>);

/// Each is built when first needed.
#[derive(Default)]
pub struct Indexes {
    by_label: OnceLock<HashMap<Labelled, Vec<Id>>>,
    by_name: OnceLock<Vec<Id>>,
}

impl World {
    /// One of the `candidates` that has these `labels`, and that `owner` may use.
    pub(crate) fn select(&self, owner: &Object, candidates: &Id, labels: &Strings) -> Option<&Target> {
        let index = self.indexes.by_label.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for (id, target) in &self.targets {
                for label in target.source.meta.labels.clone().into_iter().map(Some).chain([None]) {
                    index.entry((id.kind.id(&id.namespace, ""), label)).or_default().push(id.clone());
                }
            }
            index
        });
        let keys = labels.clone().into_iter().map(Some).chain([None]);
        let lists = keys.map(|label| index.get(&(candidates.clone(), label)).map_or(&[][..], Vec::as_slice));
        lists.min_by_key(|list| list.len())?.iter().filter(|id| **id != owner.id).find_map(|id| {
            self.targets.get(id).filter(|target| {
                labels.iter().all(|(key, value)| target.source.meta.labels.get(key) == Some(value))
                    && self.permits(&owner.id, id, target, Consent::Either)
            })
        })
    }

    /// What `missing` is probably a slip for: a near name in its namespace, or its name in another.
    pub(crate) fn nearest(&self, missing: &Id) -> Option<Id> {
        let all = self.indexes.by_name.get_or_init(|| {
            let mut all: Vec<_> = self.targets.keys().cloned().collect();
            all.sort_unstable_by(|a, b| {
                (&a.kind, &a.name, &a.namespace).cmp(&(&b.kind, &b.name, &b.namespace))
            });
            all
        });
        let at = all.partition_point(|id| (&id.kind, &id.name) < (&missing.kind, &missing.name));
        let around = &all[at.saturating_sub(self.reach())..all.len().min(at + self.reach())];
        let around = around.iter().filter(|id| id.kind == missing.kind && !missing.name.is_empty());
        let neighbours = around.clone().filter(|id| id.namespace == missing.namespace).map(|id| &*id.name);
        let near = nearest(&missing.name, neighbours).map(|name| missing.kind.id(&missing.namespace, name));
        around.clone().find(|id| id.name == missing.name).cloned().or(near)
    }

    /// How many names one suggestion may compare, so that the cost of all stays linear.
    pub(crate) fn reach(&self) -> usize {
        (COMPARISONS / self.objects.len().max(1)).max(8)
    }
}
