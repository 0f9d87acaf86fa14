//! What a reconcile would do, without doing it.

use std::sync::Arc;

use marline_api::{
    form,
    managed::{FOR_PROVIDER, Spec},
    preview::Preview,
    resource::Resource,
};
use marline_refs::Id;
use marline_runtime::{Controller, Failure, Object};

use super::{Pass, ResourceController, ownership::Found};
use crate::Family;

const CONFIGS_AT_ONCE: usize = 16;

impl Family {
    /// What would happen to each object of `resource`. It only reads, in the cluster and outside.
    pub async fn preview(self: &Arc<Self>, resource: &Resource) -> Vec<(Id, Result<Preview, Failure>)> {
        let mut previews = Vec::new();
        for (ty, objects) in self.served.iter().filter(|(_, objects)| objects.resource == *resource) {
            let controller = ResourceController::new(self.clone(), ty.clone(), objects.clone());
            let preview = async |object: &Object<Spec>| controller.preview(object).await;
            previews.extend(objects.judge_all(controller.limits().lane, preview).await);
        }
        for objects in self.configs.kinds().iter().filter(|objects| objects.resource == *resource) {
            let preview =
                async |config: &_| self.configs.resolve(objects, config).await.map(|_| Preview::Keep);
            previews.extend(objects.judge_all(CONFIGS_AT_ONCE, preview).await);
        }
        previews
    }
}

impl ResourceController {
    async fn preview(&self, object: &Object<Spec>) -> Result<Preview, Failure> {
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        match spec.policies(&object.meta) {
            Some(policies) if !object.meta.is_deleting() => {
                self.pass(object, spec, policies, &mut self.recall(object).await?).preview().await
            }
            Some(policies) if policies.delete => Ok(Preview::Delete),
            _ => Ok(Preview::Keep),
        }
    }
}

impl Pass<'_> {
    async fn preview(&mut self) -> Result<Preview, Failure> {
        let inputs = self.objects.inputs(self.object).await?;
        let wanted = self.wanted(Some(&inputs))?;
        let config = self.spec.config(&self.object.id, &self.family.catalog);
        let settings = self.family.configs.settings(&self.object.id, &config).await?;
        let link = self.family.configs.links.get(&config, settings);
        let mut outside = self.outside(&config, &link, wanted.identity()).await?;
        let current = match self.find(&mut outside, &wanted).await? {
            Found::Nothing => return self.check_may_create().await.map(|_| Preview::Create),
            _ if !self.policies.update => return Ok(Preview::Keep),
            Found::Known(current) | Found::Adoptable(current, _) => current,
        };
        let change = self.change(&wanted, &current);
        let (plan, arguments) = self.plan_update(&outside, &wanted, &current, &change).await?;
        if !plan.replaces.is_empty() {
            return self.check_may_replace(&outside, &current, &arguments, &plan).map(|()| Preview::Replace);
        }
        let set = plan.changes.iter().filter(|name| arguments.contains_key(*name));
        let fields: Vec<String> =
            set.map(|name| form::spell(FOR_PROVIDER, &self.ty.fields, std::slice::from_ref(name))).collect();
        Ok(Preview::of_changes(fields))
    }
}
