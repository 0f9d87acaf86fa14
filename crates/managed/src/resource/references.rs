//! Follows references and selectors to other managed resources.

use std::{collections::HashSet, sync::Arc};

use marline_api::{
    Json, JsonMap,
    form::Field,
    inputs::Unresolved,
    managed::{
        EXTERNAL_NAME, FINALIZER, Spec,
        reference::{Choice, Decision, Resolved, Selector},
    },
    resource::Scope,
    status::{Problem, READY, Reason},
};
use marline_refs::{ALLOW_NAMESPACES, Access, Id};
use marline_runtime::Object;

use super::Pass;

impl Pass<'_> {
    /// The value of the field at `path`. What it came from is added to `resolved`.
    pub(super) fn follow(
        &mut self,
        path: &str,
        choice: &Choice,
        resolved: &mut Vec<Resolved>,
    ) -> Result<Option<Json>, Problem> {
        let parent = path.strip_suffix(&choice.field.name).unwrap_or_default();
        let mut earlier = Resolved::all_in(&self.object.status);
        earlier.retain(|earlier| earlier.field == path);
        let (spelled, targets) = match choice.decide() {
            Decision::Given(value) => return Ok(value.cloned()),
            Decision::Named => (
                choice.field.resource_ref(),
                choice.named().map(|(id, policy)| (id, policy.is_optional())).collect(),
            ),
            Decision::Selected(selector) => {
                let (mut picked, is_optional) =
                    (self.select(&earlier, choice, selector), selector.policy.is_optional());
                if picked.is_empty() && is_optional && !choice.field.ty.is_list() {
                    picked.extend(earlier.first().map(|earlier| earlier.target.clone()));
                }
                if picked.is_empty() && !is_optional {
                    let cause = format!(
                        "no {} that this namespace may use matches",
                        choice.candidates(selector).kind.name
                    );
                    return Err(Reason::SourceNotFound
                        .because(cause)
                        .at(format_args!("{parent}{}", choice.field.selector())));
                }
                (choice.field.selector(), picked.into_iter().map(|id| (id, is_optional)).collect::<Vec<_>>())
            }
        };
        let mut values = Vec::new();
        for (target, is_optional) in targets {
            // Doing without a value that was there would reset the argument outside.
            let last_good = earlier.iter().find(|earlier| is_optional && earlier.target == target);
            match self
                .value_of(&target, choice)
                .or_else(|problem| last_good.map(|good| good.value.clone()).ok_or(problem))
            {
                Ok(value) => {
                    values.push(value.clone());
                    resolved.push(Resolved { field: path.to_owned(), target, value });
                }
                Err(_) if is_optional => {}
                Err(problem) => return Err(problem.at(format_args!("{parent}{spelled}"))),
            }
        }
        if matches!(choice.decide(), Decision::Selected(_)) {
            values.sort();
            values.dedup();
        }
        Ok(if choice.field.ty.is_list() { Some(values.into()) } else { values.pop().map(Json::from) })
    }

    /// An object that refers to this one, and so has to go before it.
    pub(super) fn dependant(&self) -> Option<Id> {
        let id = &self.object.id;
        let mut dependants = self.family.runtime.consumers(Access::Needs, id).into_iter();
        // Of resources that refer to each other in a ring, one has to go first.
        let is_leaving_ring = |other: &Id| {
            self.family.get(other).is_some_and(|other| other.meta.is_deleting()) && self.needs(id, other)
        };
        dependants.find(|other| self.is_usable(other, self.object) && !is_leaving_ring(other))
    }

    /// An object of this namespace that may hold data, and has `name` as plain text where it could refer to this
    /// one. Whether this resource is needed shows only once that has gone.
    pub(super) fn data_that_names(&self, name: &str, config: &Id) -> Option<Id> {
        let id = &self.object.id;
        for (ty, objects) in &self.family.served {
            let is_target = |field: &&Field| {
                field.target.as_ref().is_some_and(|target| target.resource(Scope::of(id)).kind == id.kind)
            };
            let fields: Vec<&Field> = ty.fields.iter().filter(is_target).collect();
            let described = self.family.deletion(ty).and_then(|deletion| deletion.holds_data.as_ref());
            if fields.is_empty() || !described.is_some_and(|it| it.holds(&JsonMap::new(), &JsonMap::new())) {
                continue;
            }
            let names_it = |other: &Arc<Object<Spec>>| {
                other.meta.has_finalizer(FINALIZER)
                    && other.id != *id
                    && other.spec.as_ref().is_ok_and(|spec| {
                        fields.iter().any(|field| spec.for_provider[&field.name] == name)
                            && spec.config(&other.id, &self.family.catalog) == *config
                    })
            };
            if let Some(other) = objects.within(&id.namespace).into_iter().find(names_it) {
                return Some(other.id.clone());
            }
        }
        None
    }

    /// A selector keeps its earlier choice for as long as that matches; otherwise it takes the lowest name.
    fn select(&mut self, earlier: &[Resolved], choice: &Choice, selector: &Selector) -> Vec<Id> {
        let (object, candidates) = (self.object, choice.candidates(selector));
        let matches = |pass: &Self, other: &Object<Spec>| {
            other.id != object.id
                && selector.matches(&object.meta, &other.meta)
                && pass.is_usable(&object.id, other)
        };

        let earlier: Vec<Id> = earlier
            .iter()
            .map(|earlier| earlier.target.clone())
            .filter(|id| id.namespace == candidates.namespace)
            .collect();
        let mut picked: Vec<Id> = earlier
            .iter()
            .filter_map(|id| self.family.get(id))
            .filter(|other| matches(self, other))
            .map(|other| other.id.clone())
            .collect();
        let limit = if choice.field.ty.is_list() { usize::MAX } else { 1 };
        if picked.len() < limit {
            self.depend(Access::Observes, [&candidates]);
            let kind = self.family.kind(choice.target.resource(Scope::of(&object.id)));
            let all: Vec<Arc<Object<Spec>>> =
                kind.map(|kind| kind.within(&candidates.namespace)).unwrap_or_default();
            let staying = all.iter().filter(|other| !other.meta.is_deleting() || earlier.contains(&other.id));
            picked = staying
                .filter(|other| matches(self, other))
                .map(|other| other.id.clone())
                .take(limit)
                .collect();
        }
        self.depend(Access::Needs, &picked);
        picked
    }

    fn value_of(&self, id: &Id, choice: &Choice) -> Result<String, Problem> {
        self.family.runtime.client.reach.check(id)?;
        let target = self.family.get(id);
        let allowed = target.as_ref().and_then(|target| target.meta.annotation(ALLOW_NAMESPACES));
        if !self.family.runtime.permits(&self.object.id, id, allowed) {
            return Err(Unresolved::NotGranted.problem(id, ""));
        }
        let target = target.ok_or_else(|| Unresolved::NoSource.problem(id, ""))?;
        let is_unfinished =
            target.status.condition(READY).is_some_and(|it| it.reason == Reason::Creating.to_string());
        let observed = target
            .status
            .fields
            .get("atProvider")
            .filter(|observed| target.status.is(READY) || (observed["id"].is_string() && !is_unfinished));
        let value = observed.and_then(|observed| match &choice.target.value {
            Some(field) => observed[field].as_str(),
            None => target.meta.annotation(EXTERNAL_NAME),
        });
        match value.filter(|value| !value.is_empty()) {
            Some(value) => Ok(value.to_owned()),
            None if self.needs(id, &self.object.id) => {
                Err(Reason::Cycle.because(format_args!("{id} in turn waits for this resource")))
            }
            None => Err(Reason::Waiting.because(format_args!("{id} is not ready"))),
        }
    }

    fn is_usable(&self, user: &Id, target: &Object<Spec>) -> bool {
        self.family.runtime.permits(user, &target.id, target.meta.annotation(ALLOW_NAMESPACES))
    }

    /// Whether references lead from `user` to `target`.
    fn needs(&self, user: &Id, target: &Id) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![target.clone()]);
        while let Some(next) = pending.pop() {
            pending.extend(
                self.family
                    .runtime
                    .consumers(Access::Needs, &next)
                    .into_iter()
                    .filter(|id| seen.insert(id.clone())),
            );
        }
        seen.contains(user)
    }
}
