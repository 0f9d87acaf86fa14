//! What users are told about their annotations. It never quotes a value.

use super::{Known, Place, Slip, Sort, WRITTEN, allowed_namespaces, as_switch, has_exclusion, switch, typed};
use crate::{
    meta::Meta,
    status::{Problem, Reason},
};

/// The reason of the events, and the code of the findings.
const EVENT: &str = "InvalidAnnotation";

/// What is wrong with the annotations in `meta`, which is the field `path` of an object.
pub fn review(meta: &Meta, place: Place, path: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut report = |map: &str, key: &str, cause: String| {
        problems
            .push(Reason::InvalidInput.because(cause).at(format_args!("{path}.{map}[{key}]")).during(EVENT));
    };
    for (key, value) in meta.annotations.iter() {
        let flaw = match typed(key) {
            Some(known) => of_known(known, value, place),
            None => of_unknown(meta, key, value, place),
        };
        if let Some(cause) = flaw {
            report("annotations", key, cause);
        }
    }
    for (key, value) in meta.labels.iter() {
        // A label beside the annotation is there to select by.
        let slip = Slip::of(key, value).filter(|slip| !meta.annotations.contains_key(slip.meant.key));
        if let Some(Slip { meant, .. }) = slip {
            let effect = effect(meta, meant, place);
            report(
                "labels",
                key,
                format!("this is a label; did you mean the annotation {}? {effect}", meant.key),
            );
        }
    }
    problems
}

fn of_known(known: &Known, value: &str, place: Place) -> Option<String> {
    let is_in_list =
        |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*' | '?' | ',') || c.is_whitespace();
    let cause = match known.sort {
        // Crossplane puts these on whatever it composes.
        Sort::Text => return None,
        _ if !known.places.contains(&place) => {
            return Some(format!("it has no effect here; {}", home(known)));
        }
        Sort::Pause if as_switch(value).is_none() => {
            r#"it must be "true" or "false". The resource is paused"#
        }
        Sort::Switch | Sort::Permission if as_switch(value).is_none() => r#"it must be "true" or "false""#,
        Sort::Consent if has_exclusion(value) => "the list cannot exclude, so it lets no namespace in",
        Sort::Consent if !value.chars().all(is_in_list) => {
            "it must be a list such as 'shop, team-*'. What is no name or pattern lets no namespace in"
        }
        _ => return None,
    };
    Some(cause.to_owned())
}

fn of_unknown(meta: &Meta, key: &str, value: &str, place: Place) -> Option<String> {
    if let Some(Slip { meant, .. }) = Slip::of(key, value) {
        let effect = effect(meta, meant, place);
        return Some(format!("there is no such annotation; did you mean {}? {effect}", meant.key));
    }
    if !key.starts_with("marline.dev/") || WRITTEN.contains(&key) {
        return None;
    }
    let fitting = super::TYPED.iter().filter(|known| known.places.contains(&place)).map(|known| known.key);
    Some(match fitting.min_by_key(|known| strsim::osa_distance(key, known)) {
        Some(nearest) => {
            format!("there is no such annotation, so it has no effect; the nearest is {nearest}")
        }
        None => "there is no such annotation, so it has no effect".to_owned(),
    })
}

/// What comes of a slip for `meant`.
fn effect(meta: &Meta, meant: &Known, place: Place) -> String {
    let is_overruled = meta.annotations.contains_key(meant.key);
    let effect = match meant.sort {
        _ if !meant.places.contains(&place) => return format!("It has no effect here; {}", home(meant)),
        Sort::Pause if meta.flag(meant.key) => "The resource is paused",
        Sort::Consent if !is_overruled && allowed_namespaces(meta) == Some("") => "It lets no namespace in",
        Sort::Consent if !is_overruled => "It is taken for that",
        Sort::Permission if !is_overruled => "It allows nothing",
        Sort::Switch if !is_overruled && switch(meta, meant.key).is_some() => "It is taken for that",
        _ => "It has no effect",
    };
    effect.to_owned()
}

fn home(known: &Known) -> String {
    let name = |place: &Place| match place {
        Place::Source => {
            Some("a Secret or ConfigMap (for a template's output, under spec.template.metadata)")
        }
        Place::Config => Some("a config"),
        Place::Managed => Some("a managed resource"),
        Place::Workload => Some("a Deployment, StatefulSet or DaemonSet"),
        Place::Crd => Some("a CustomResourceDefinition"),
        Place::Template | Place::Setup | Place::Other => None,
    };
    format!("it belongs on {}", known.places.iter().filter_map(name).collect::<Vec<_>>().join(" or "))
}
