//! A resource's part in an ordered rotation: what it waits for, what others wait for, and changing the very
//! password that it connects with.

use marline_api::{
    Json, JsonMap,
    config::Settings,
    confirmation::{CONFIRM_FIRST, CONFIRMED},
    form::{self, Resolver},
    managed::reference::Choice,
    status::Problem,
};
use marline_refs::{Id, Input};
use marline_runtime::Failure;

use super::{Pass, wanted::Wanted};
use crate::config::Link;

impl Pass<'_> {
    /// Fails while another resource has yet to confirm a value that this one would send.
    pub(super) async fn check_order(&self, wanted: &Wanted) -> Result<(), Failure> {
        let changed =
            self.findings.stamp.changed_since(&self.object.status.get(CONFIRMED).unwrap_or_default());
        let is_own = |own: &Input| changed.iter().any(|input| own.overlaps(input));
        // What others wait for must not wait for them.
        if !self.policies.update
            || wanted.arguments == self.memory.record.arguments
            || self.confirms().iter().any(is_own)
        {
            return Ok(());
        }
        self.family.runtime.check_order(&self.object.id, &changed).await
    }

    /// The Secret keys whose other readers wait for this resource.
    pub(super) fn confirms(&self) -> Vec<Input> {
        let (id, mut found) = (&self.object.id, KeyFinder(Vec::new()));
        let flag = self.object.meta.annotation(CONFIRM_FIRST).and_then(|flag| flag.parse().ok());
        for field in self.ty.fields.iter().filter(|_| self.policies.update) {
            let is_login = self.ty.mapping.login.contains(&field.argument);
            if flag.unwrap_or(is_login) {
                form::collect(id, "", std::slice::from_ref(field), &self.spec.for_provider, &mut found).ok();
            }
        }
        // A namespace that borrows a Secret has no say in its rotation.
        found.0.retain(|input| !id.is_namespaced() || input.source.namespace == id.namespace);
        found.0
    }

    /// Syncs through the config's own link or, if this resource is that link's login, through whichever
    /// of its passwords is in effect.
    pub(super) async fn sync_logged_in(
        &mut self,
        config: &Id,
        settings: &Settings,
        wanted: &Wanted,
    ) -> Result<bool, Failure> {
        let (names, record) = (&self.ty.mapping.login, &mut self.memory.record);
        let password = login(names, &wanted.arguments).unwrap_or_default();
        let sent: Vec<&str> =
            [&record.pending, &record.arguments].iter().filter_map(|sent| login(names, sent)).collect();
        let is_changing = !password.is_empty() && sent.iter().any(|sent| *sent != password);
        if is_changing {
            record.own_login.note(settings, names, &sent, password);
        }

        let link = self.family.configs.links.get(config, settings.clone());
        let failure = match self.sync(config, &link, wanted).await {
            Err(failure @ Failure::Transient(_)) => failure,
            outcome => {
                if outcome.is_ok() && !is_changing {
                    self.memory.record.own_login = Default::default();
                }
                return outcome;
            }
        };
        for settings in self.memory.record.own_login.alternatives(settings, password) {
            match self.sync(config, &Link::new(settings), wanted).await {
                Err(Failure::Transient(_)) => {}
                outcome => return outcome,
            }
        }
        Err(failure)
    }
}

fn login<'a>(names: &[String], arguments: &'a JsonMap) -> Option<&'a str> {
    names.iter().find_map(|name| arguments.get(name)?.as_str())
}

/// Notes each Secret key that is referred to, whether or not it exists.
struct KeyFinder(Vec<Input>);

impl Resolver for KeyFinder {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        self.0.push(Input::new(&source, key.unwrap_or(Input::ALL)));
        Ok(true.into())
    }

    fn resources(&mut self, _: &str, _: Choice) -> Result<Option<Json>, Problem> {
        Ok(None)
    }
}
