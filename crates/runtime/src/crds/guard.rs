//! Keeps a new schema from invalidating a stored object or erasing one of its fields.

use marline_api::{
    Json,
    resource::{Resource, Scope},
    status::{Problem, Reason},
};
use marline_compat::{Change, Class, Harm, Stored, diff, harms};
use marline_refs::{Id, Kind};
use marline_validate::{Crd, Version};

use crate::{ApiError, Client, Failure, View};

/// The annotation on a CRD by which an administrator lets its next change through, whatever it does to objects.
pub const ALLOW_BREAKING: &str = "marline.dev/allow-breaking";

/// The most obstacles that a condition names.
const SHOWN: usize = 10;

/// What stands in the way of new schemas.
#[derive(Default)]
pub struct Obstacles {
    /// The changes that the API server would refuse.
    pub changes: Vec<String>,
    /// The objects that would be worse off.
    pub objects: Vec<(Id, Harm)>,
}

impl Obstacles {
    /// Whether nothing does.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.objects.is_empty()
    }

    /// Adds `more`.
    pub fn extend(&mut self, more: Self) {
        self.changes.extend(more.changes);
        self.objects.extend(more.objects);
    }

    /// Each in a sentence.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.changes.iter().cloned().chain(self.objects.iter().map(|(id, harm)| format!("{id}: {harm}")))
    }

    /// The first few, and the way out.
    pub fn problem(&self) -> Problem {
        let mut lines: Vec<_> = self.lines().take(SHOWN).collect();
        let more = (self.changes.len() + self.objects.len()).saturating_sub(SHOWN);
        lines.extend((more > 0).then(|| format!("and {more} more")));
        let way_out = format!("change those objects, or annotate their CRD with {ALLOW_BREAKING}=true");
        lines.extend(self.changes.is_empty().then_some(way_out));
        Reason::BreakingChange
            .because(format_args!("the new schema does not fit what is stored: {}", lines.join("; ")))
    }
}

/// What stands in the way of replacing the CRD `live` with `manifest`.
///
/// Only what users lose counts. A status does not, since Marline writes it anew, nor does a blank value.
pub async fn obstacles(client: &Client, live: &Json, manifest: &Json) -> Result<Obstacles, Failure> {
    let parse = |crd| {
        Crd::parse(crd).map_err(|why| Reason::InvalidInput.because(format_args!("cannot read a CRD: {why}")))
    };
    let (old, new) = (parse(live)?, parse(manifest)?);
    let mut changes = diff(Some(&old), Some(&new));
    changes.retain(|change| change.is_breaking() && !change.is_of_status());
    // A stored version that is dropped is kept, unserved.
    let is_refused = |change: &&Change| change.stored == Stored::Blocking && change.class != Class::Version;
    let refused = changes.iter().filter(is_refused).map(|change| format!("{}: {change}", old.name));
    let mut obstacles = Obstacles { changes: refused.collect(), objects: Vec::new() };
    let is_allowed = live["metadata"]["annotations"][ALLOW_BREAKING]
        .as_str()
        .and_then(marline_api::annotations::as_switch)
        == Some(true);
    // Only the stored version is read: the webhook that converts to the others may be gone with its controller.
    let version = Resource::of_crd(live).and_then(|resource| old.version(&resource.version));
    if let Some(version) = version.filter(|_| !changes.is_empty() && !is_allowed) {
        obstacles.objects = harmed(client, &old, version, &new).await.map_err(|error| {
            Failure::from(error)
                .map(|problem| problem.within("the stored objects cannot be checked against the new schema"))
        })?;
        obstacles.objects.retain(|(_, harm)| !harm.is_blank && !harm.path.is_under("status"));
    }
    Ok(obstacles)
}

/// What `new` would do to each stored object of `old`, as read through `version`.
pub async fn harmed(
    client: &Client,
    old: &Crd,
    version: &Version,
    new: &Crd,
) -> Result<Vec<(Id, Harm)>, ApiError> {
    let (kind, mut found) = (Kind::new(&old.group, &old.kind), Vec::new());
    let judge = |json: &[u8]| {
        let object: Json = serde_json::from_slice(json).unwrap_or_default();
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
        found.extend(harms(version, new, &object).into_iter().map(|harm| (kind.id(namespace, name), harm)));
        true
    };
    let api_version = format!("{}/{}", old.group, version.name);
    let scope = if old.namespaced { Scope::Namespaced } else { Scope::Cluster };
    let resource = Resource { plural: old.plural.clone(), ..Resource::new(&api_version, &old.kind, scope) };
    client.with_guests().list_of(&resource, "", View::Whole, judge).await?;
    Ok(found)
}
