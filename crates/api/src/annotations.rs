//! The annotations that Marline knows, and what it makes of one that is mistyped.
//!
//! A mistyped annotation never allows more than was plainly meant, and [`review`] reports it.

mod review;
mod spelling;

use marline_refs::{ALLOW_NAMESPACES, Kind};

use self::spelling::Likeness;
pub use self::{review::review, spelling::is_addressed_to_marline};
use crate::{
    confirmation::CONFIRM_FIRST,
    installation::INSTALLATIONS,
    kept::KEPT_LABEL,
    managed::{ALLOW_DELETE, ALLOW_REPLACE, EXTERNAL_NAME, PAUSED, POLL_INTERVAL, RECONCILE_REQUESTED},
    meta::{FORMAT, Meta},
    output::{OWNERSHIP, STAMP},
    rule::{IN_USE, PROTECT},
    source::STATE_LABEL,
    workload::{BASELINE, RELOAD, RESTARTED_AT},
};

/// Where an annotation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On a Secret or ConfigMap, or in a template's metadata for its output.
    Source,
    /// On a config of any scope.
    Config,
    /// On a managed resource.
    Managed,
    /// On a TemplatedSecret.
    Template,
    /// On a Provider or ReferenceRule.
    Setup,
    /// On a workload that can be restarted, or its pod template.
    Workload,
    /// On a CustomResourceDefinition.
    Crd,
    /// On another controller's object.
    Other,
}

impl Place {
    /// The place on an object of `kind`, unless that takes a provider to know.
    pub fn of(kind: &Kind) -> Option<Self> {
        Some(match (&*kind.group, &*kind.name) {
            ("", "Secret" | "ConfigMap") => Self::Source,
            (_, "ProviderConfig" | "ClusterProviderConfig") => Self::Config,
            ("k8s.basilfx.net", "TemplatedSecret") => Self::Template,
            ("marline.dev", "Provider" | "ReferenceRule") => Self::Setup,
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => Self::Workload,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Crd,
            _ => return None,
        })
    }
}

/// An annotation that users type.
struct Known {
    key: &'static str,
    sort: Sort,
    /// Where it has an effect.
    places: &'static [Place],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    /// Yes or no. A key that is plainly a slip for it counts if it says yes, which does no harm.
    Switch,
    /// Yes lets something be destroyed, so any slip for it says no.
    Permission,
    /// Yes or no, and in any doubt yes.
    Pause,
    /// Who may use the object; in any doubt, no other namespace.
    Consent,
    /// Any text. A mistyped key counts for nothing.
    Text,
}

static TYPED: [Known; 13] = {
    use Place::*;
    const fn known(key: &'static str, sort: Sort, places: &'static [Place]) -> Known {
        Known { key, sort, places }
    }
    [
        known(ALLOW_NAMESPACES, Sort::Consent, &[Source, Config, Managed, Other]),
        known(ALLOW_DELETE, Sort::Permission, &[Managed, Config]),
        known(ALLOW_REPLACE, Sort::Permission, &[Managed]),
        known(CONFIRM_FIRST, Sort::Switch, &[Managed]),
        known(PROTECT, Sort::Switch, &[Source, Config, Managed, Template, Other]),
        known(RELOAD, Sort::Switch, &[Workload]),
        known("marline.dev/sync-global-plugins", Sort::Switch, &[Config]),
        known("marline.dev/adopt", Sort::Permission, &[Crd]),
        known("marline.dev/allow-breaking", Sort::Permission, &[Crd]),
        known(PAUSED, Sort::Pause, &[Managed, Other]),
        known(EXTERNAL_NAME, Sort::Text, &[Managed]),
        known(POLL_INTERVAL, Sort::Text, &[Managed]),
        known(RECONCILE_REQUESTED, Sort::Text, &[Managed]),
    ]
};

/// The annotations and labels that Marline writes. Other tools copy them, so they may stand anywhere.
const WRITTEN: [&str; 21] = [
    STAMP,
    OWNERSHIP,
    BASELINE,
    RESTARTED_AT,
    FORMAT,
    INSTALLATIONS,
    IN_USE,
    STATE_LABEL,
    "marline.dev/aggregate-to-operator",
    "marline.dev/claims",
    KEPT_LABEL,
    "marline.dev/kong-cluster-plugin",
    "marline.dev/kong-crd",
    "marline.dev/marked",
    "marline.dev/marks-format",
    "marline.dev/nudge",
    "marline.dev/object",
    "marline.dev/restored-at",
    "marline.dev/served-by",
    "marline.dev/used-by",
    "marline.dev/used-keys",
];

/// What `text` says, if it is plainly yes or no.
pub fn as_switch(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    if is_among(["true", "yes", "on", "1"]) {
        Some(true)
    } else if is_among(["false", "no", "off", "0"]) {
        Some(false)
    } else {
        None
    }
}

/// What the switch `key` says, if it is set: yes, no, or with `None` neither plainly.
pub(crate) fn switch(meta: &Meta, key: &str) -> Option<Option<bool>> {
    let exact = meta.annotations.get(key).map(|text| as_switch(text));
    match typed(key).map(|known| known.sort) {
        Some(Sort::Pause) => {
            let answers = slips_for(meta, key).map(|slip| as_switch(slip.value)).chain(exact);
            answers.map(|answer| answer != Some(false)).max().map(Some)
        }
        Some(Sort::Permission) if exact.is_none() => slips_for(meta, key).next().map(|_| Some(false)),
        Some(Sort::Switch) if exact.is_none() => {
            let mut plain = slips_for(meta, key).filter(|slip| slip.likeness == Likeness::Plain);
            plain.any(|slip| as_switch(slip.value) == Some(true)).then_some(Some(true))
        }
        _ => exact,
    }
}

/// The namespaces that the object consents to, if it says anything about that. In doubt the list is empty.
pub(crate) fn allowed_namespaces(meta: &Meta) -> Option<&str> {
    let list = match meta.annotations.get(ALLOW_NAMESPACES) {
        Some(exact) => exact.as_str(),
        None => match slips_for(meta, ALLOW_NAMESPACES).max_by_key(|slip| slip.likeness)? {
            Slip { likeness: Likeness::Plain, value, .. } => value,
            Slip { likeness: Likeness::Near, .. } => "",
        },
    };
    Some(if has_exclusion(list) { "" } else { list })
}

/// Whether `list` is like `*, !kube-system`, whose exception would otherwise be let in with the rest.
fn has_exclusion(list: &str) -> bool {
    list.split(|c: char| c == ',' || c.is_whitespace()).any(|pattern| pattern.starts_with(['!', '-', '^']))
}

/// A label, or an annotation with an unknown key, that resembles an annotation which users type.
struct Slip<'a> {
    meant: &'static Known,
    likeness: Likeness,
    value: &'a str,
}

impl<'a> Slip<'a> {
    fn of(key: &str, value: &'a str) -> Option<Self> {
        if !is_addressed_to_marline(key) || WRITTEN.contains(&key) {
            return None;
        }
        let (meant, likeness) = spelling::nearest(key, &TYPED)?;
        Some(Self { meant, likeness, value })
    }
}

fn slips_for<'a>(meta: &'a Meta, key: &str) -> impl Iterator<Item = Slip<'a>> {
    let unknown = meta.annotations.iter().filter(|(key, _)| typed(key).is_none());
    let slips = unknown.chain(meta.labels.iter()).filter_map(|(key, value)| Slip::of(key, value));
    slips.filter(move |slip| slip.meant.key == key)
}

fn typed(key: &str) -> Option<&'static Known> {
    TYPED.iter().find(|known| known.key == key)
}

#[cfg(test)]
mod tests;
