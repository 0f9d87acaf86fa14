//! Changes the very password that a resource's own config connects with.

use marline_api::{JsonMap, config::Settings};
use marline_refs::Id;
use marline_runtime::Failure;

use super::{Pass, wanted::Wanted};
use crate::config::Link;

impl Pass<'_> {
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
