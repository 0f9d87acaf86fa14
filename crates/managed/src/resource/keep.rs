//! Puts a resource that outlives its object on record, and keeps it from logging in.

use std::collections::BTreeSet;

use jiff::Timestamp;
use marline_api::{
    Json, JsonMap, form,
    kept::{Kept, Why},
    managed::{ALLOW_DELETE, EXTERNAL_NAME},
    status::Reason,
};
use marline_refs::{ALLOW_NAMESPACES, V1};
use marline_runtime::Failure;
use serde_json::json;

use super::{Pass, journal::Action, outside::Outside};
use crate::{driver::Observed, fate::Facts, kept, record::is_secret, spelling, state::digest};

/// How many parts of a path may name what a resource lies in.
const PATH_DEPTH: usize = 12;

impl Pass<'_> {
    /// What the record and the mapping say about deleting the resource with these attributes.
    pub(super) fn facts(&self, attributes: &JsonMap, settings: &JsonMap) -> Facts {
        let record = &self.memory.record;
        let config = record.binding.config.clone();
        let config = config.unwrap_or_else(|| self.spec.config(&self.object.id, &self.family.catalog));
        Facts {
            is_system: self.is_system(attributes, settings),
            holds_data: self.holds_data(attributes, settings),
            is_created: record.created,
            may_destroy: match self.object.meta.switch(ALLOW_DELETE) {
                Ok(None) => self.family.configs.allows_delete(&config),
                own => own == Ok(Some(true)),
            },
            ..Facts::default()
        }
    }

    /// Whether deleting the resource with these attributes destroys data. `None` if nothing describes its type.
    pub(super) fn holds_data(&self, attributes: &JsonMap, settings: &JsonMap) -> Option<bool> {
        let mapping = &self.ty.mapping;
        let described = self.family.deletion(self.ty).and_then(|deletion| deletion.holds_data.as_ref());
        let is_access = mapping.repeatable || mapping.shared || !mapping.login.is_empty();
        described.map(|it| it.holds(attributes, settings)).or(is_access.then_some(false))
    }

    pub(super) fn is_system(&self, attributes: &JsonMap, settings: &JsonMap) -> bool {
        let system = self.family.deletion(self.ty).and_then(|deletion| deletion.system.as_ref());
        system.is_some_and(|system| system.holds(attributes, settings))
    }

    /// The arguments that keep a resource of this type from logging in.
    pub(super) fn disabling(&self) -> JsonMap {
        self.family.deletion(self.ty).map(|deletion| deletion.disable.clone()).unwrap_or_default()
    }

    /// The other namespaces that may take over what this object leaves.
    pub(super) fn allowed_namespaces(&self) -> &str {
        self.object.meta.annotation(ALLOW_NAMESPACES).unwrap_or_default()
    }

    /// Records that the resource on record stays outside, and `why`.
    pub(super) async fn keep(&self, why: Why, settings: &JsonMap) -> Result<(), Failure> {
        let (record, id) = (&self.memory.record, &self.object.id);
        let Some((observed, config)) = record.observed.as_ref().zip(record.binding.config.as_ref()) else {
            return Ok(());
        };
        let name =
            self.recorded_name(settings).or(self.object.meta.annotation(EXTERNAL_NAME).map(str::to_owned));
        // What the object may have named by mistake is nobody's, as before.
        if why != Why::Unmatched {
            // An administrator orphans a resource in order to hand it on, and a shared one has no owner.
            let is_open = self.ty.mapping.shared || (why == Why::Policy && !id.is_namespaced());
            let is_standing = !matches!(why, Why::HandedOver | Why::System);
            let kept = Kept {
                version: V1,
                id: digest(&[
                    &kept::left_by(id),
                    name.as_deref().unwrap_or_default(),
                    &record.claims.join(","),
                ])[..12]
                    .to_owned(),
                object: id.clone(),
                name: name.clone().unwrap_or_default(),
                config: config.clone(),
                system: kept::system(&record.binding.endpoint),
                reason: why,
                kept_at: Timestamp::now(),
                created: record.created,
                claims: record.claims.clone(),
                needs: if is_standing { self.needs_of(observed) } else { Vec::new() },
                allow_namespaces: if is_open { "*" } else { self.allowed_namespaces() }.to_owned(),
                restore: record.restore.clone(),
                observed: self.ty.mapping.id.is_none().then(|| self.without_secrets(observed)),
            };
            self.family.owners.kept.save(&self.family.runtime, kept).await?;
        }
        let advice = match why {
            Why::HoldsData | Why::Imported if self.facts(&observed.attributes, settings).may_destroy => {
                format!(" and {}", Why::HandedOver)
            }
            Why::HoldsData | Why::Imported => format!(" and {ALLOW_DELETE} is not \"true\""),
            _ => String::new(),
        };
        self.note(Action::Kept, name.as_deref(), [], &format!(", since {why}{advice}"));
        Ok(())
    }

    /// Keeps the resource on record from logging in, if it can.
    pub(super) async fn disable(&mut self, outside: &mut Outside<'_>) -> Result<(), Failure> {
        let (disabling, record) = (self.disabling(), &mut self.memory.record);
        let Some(current) = &record.observed else { return Ok(()) };
        for name in disabling.keys() {
            record.restore.entry(name).or_insert(current.attributes.get(name).cloned().unwrap_or_default());
        }
        self.set_only(outside, &disabling, ", so that it cannot log in").await
    }

    /// Gives the resource on record those `values`, and changes nothing else about it.
    pub(super) async fn set_only(
        &mut self,
        outside: &mut Outside<'_>,
        values: &JsonMap,
        remark: &str,
    ) -> Result<(), Failure> {
        let has_them = |it: &Observed| spelling::shows(&values.clone().into(), &it.attributes.clone().into());
        let Some(current) = self.memory.record.observed.clone().filter(|known| !has_them(known)) else {
            return Ok(());
        };
        self.save().await?;
        // The provider has to be told what it requires, even though that stays as it is.
        let is_needed = |field: &&form::Field| {
            field.input == form::Input::Required || Some(&field.argument) == self.ty.name_argument.as_ref()
        };
        let mut arguments = self.memory.record.arguments.clone();
        for name in self.ty.fields.iter().filter(is_needed).map(|field| &field.argument) {
            arguments.extend(current.attributes.get(name).map(|value| (name.clone(), value.clone())));
        }
        arguments.extend(values.clone());
        let changed = Vec::from_iter(values.keys().cloned());
        let plan = outside.plan_only(&current, &arguments, &changed.iter().cloned().collect()).await?;
        let applied = self.apply_update(outside, plan, &changed, remark).await?;
        let Some(now) = outside.read(&applied).await?.filter(has_them) else {
            let cause = "the outside system took the change and does not show it";
            return Err(Reason::NotApplied.because(cause).at(self.spell(&changed)).into());
        };
        self.memory.record.observe(now);
        Ok(())
    }

    /// The keys under which a kept resource that depends on `current` has that among its needs.
    pub(super) fn names_as_need(&self, current: &Observed, settings: &JsonMap, facts: Facts) -> Vec<String> {
        let references = self.family.catalog.mapping.resources.values().flat_map(|ty| ty.references.values());
        let taken = references.filter(|it| it.to == self.ty.name).filter_map(|it| it.value.as_deref());
        let values = taken.chain(["id", "arn"]).filter_map(|name| current.attributes.get(name)?.as_str());
        let name = self.ty.external_name(&current.attributes, settings);
        let mut keys = Vec::new();
        for value in values.chain(name.as_deref()) {
            keys.push(self.need(&self.ty.name, value));
            // Access is revoked, although a kept resource happens to mention its name.
            if facts.holds_data != Some(false) {
                keys.push(self.need("", value));
            }
        }
        keys
    }

    /// What `observed` depends on: what its references stand for, or without any, whatever its arguments name.
    fn needs_of(&self, observed: &Observed) -> Vec<String> {
        let (references, mut needs) = (&self.ty.mapping.references, BTreeSet::new());
        let attributes = Json::from(observed.attributes.clone());
        for (path, reference) in references {
            let path: Vec<&str> = path.split('.').collect();
            needs.extend(texts(&attributes, &path).into_iter().map(|text| self.need(&reference.to, text)));
        }
        let public = self.memory.record.arguments.iter().filter(|(name, _)| !is_secret(self.ty, name));
        for (name, value) in public.filter(|_| references.is_empty()) {
            for text in texts(value, &[]) {
                if attributes["id"] != text && Some(name) != self.ty.name_argument.as_ref() {
                    needs.insert(self.need("", text));
                }
                // A path lies within what its first parts name.
                let parents = text.match_indices('/').take(PATH_DEPTH).map(|(end, _)| &text[..end]);
                needs.extend(parents.map(|parent| self.need("", parent)));
            }
        }
        needs.into_iter().collect()
    }

    fn need(&self, type_name: &str, value: &str) -> String {
        digest(&["need", &self.memory.record.binding.endpoint, type_name, &value.to_lowercase()])
    }

    fn without_secrets(&self, observed: &Observed) -> Json {
        let mut attributes = self.without_digests(&observed.attributes);
        for (_, value) in attributes.iter_mut().filter(|(name, _)| is_secret(self.ty, name)) {
            *value = Json::Null;
        }
        json!(Observed { attributes, notes: self.family.driver.public_notes(&observed.notes) })
    }
}

/// The texts at `path` in `value`, through any lists on the way.
fn texts<'a>(value: &'a Json, path: &[&str]) -> Vec<&'a str> {
    match (value, path) {
        (Json::Array(items), _) => items.iter().flat_map(|item| texts(item, path)).collect(),
        (Json::String(text), []) if !text.is_empty() => vec![text],
        (Json::Object(_), [step, rest @ ..]) => texts(&value[step], rest),
        _ => Vec::new(),
    }
}
