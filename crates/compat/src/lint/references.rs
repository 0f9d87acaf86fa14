//! References that pass half-written, and creation-only arguments that are required.

use marline_validate::{Schema, Type};

use super::{Check, Log, Place};
use crate::{Json, node::Link};

/// The `title` of a field that is only named like a reference.
const OPT_OUT: &str = "not a Secret reference";
const INITIAL: &str = "initProvider";

pub fn check(at: &Place, log: &mut Log) {
    // Users write no status.
    if at.is_under("status") {
        return;
    }
    let is_initial = at.lineage().any(|node| node.link == Link::Field(INITIAL));
    if is_secret_reference(at) {
        parts(at, is_initial, log);
    } else if !is_initial {
        wrapper(at, log);
    }
    for name in at.here.0.required.iter().filter(|name| *name == INITIAL || (is_initial && !may_require(at)))
    {
        let message = if is_initial {
            "is required under initProvider, so an object that has initProvider for any other field must set it too"
        } else {
            "is required, though it only holds arguments for creation"
        };
        log.note_field(Check::RequiredInInitProvider, at, name, "required", message);
    }
}

/// The field that `at` is, or is an item or entry of.
fn field<'a>(at: &'a Place<'a>) -> (&'a Place<'a>, &'a str) {
    let named = at
        .lineage()
        .find_map(|node| if let Link::Field(name) = node.link { Some((node, name)) } else { None });
    named.unwrap_or((at, ""))
}

fn is_secret_reference(at: &Place) -> bool {
    let ((field, name), schema) = (field(at), at.here.0);
    let is_named_so = matches!(name, "secretRef" | "secretRefs" | "secretKeyRef")
        || ["SecretRef", "SecretRefs", "SecretKeyRef"].iter().any(|ending| name.ends_with(ending));
    let has = |name: &str| schema.properties.contains_key(name);
    // One with a policy and no key is Crossplane's reference to a managed resource that is called a secret.
    is_named_so
        && schema.ty == Some(Type::Object)
        && schema.values().is_none()
        && (has("name") || has("secretName") || schema.properties.is_empty())
        && (has("key") || !has("policy"))
        && field.here.1["title"] != OPT_OUT
}

fn parts(at: &Place, is_initial: bool, log: &mut Log) {
    let schema = at.here.0;
    let has = |name: &str| schema.properties.contains_key(name);
    let name = if has("secretName") && !has("name") { "secretName" } else { "name" };
    let has_selector = schema
        .properties
        .keys()
        .any(|name| name.to_lowercase().ends_with("selector") || name == "matchLabels");
    for part in [name].into_iter().chain(has("key").then_some("key")) {
        let keyword = format!("properties.{part}");
        if !is_demanded(at, part) && (part != name || !has_selector) {
            let message =
                format!("is optional, so a reference without a {part} is accepted; add it to `required`");
            log.note_field(Check::OptionalNameOrKey, at, part, &keyword, message);
        }
        // Controllers store an unset reference under initProvider as empty strings, so there they must pass.
        let takes_empty =
            schema.properties.get(part).is_some_and(|part| part.check(&Json::from("")).is_empty());
        if takes_empty && !is_initial && !is_in_rule(at, part) {
            log.note_field(
                Check::EmptyAllowed,
                at,
                part,
                &keyword,
                "may be empty, which counts as set; add `minLength: 1`",
            );
        }
    }
    if !log.crd.namespaced && !is_demanded(at, "namespace") {
        let state = if has("namespace") { "is optional" } else { "is not declared" };
        let message = format!("{state}, though a cluster-scoped object has no namespace to fall back on");
        log.note_field(Check::OptionalNamespace, at, "namespace", "properties.namespace", message);
    }
}

fn wrapper(at: &Place, log: &mut Log) {
    let (schema, written) = at.here;
    let Some((name, member)) = schema.properties.first_key_value().filter(|_| schema.properties.len() == 1)
    else {
        return;
    };
    let member = at.child(Link::Field(name), (member, &written["properties"][name]));
    // An empty forProvider observes a resource, or takes its arguments from initProvider.
    let may_be_empty =
        at.link == Link::Field("forProvider") || schema.preserves_unknown || written["title"] == OPT_OUT;
    let is_filled = schema.min_properties.is_some_and(|min| min >= 1.0) || is_demanded(at, name);
    if is_secret_reference(&member) && !may_be_empty && !is_filled {
        let message = format!(
            "is optional and the only member, so `{}: {{}}` is accepted; add it to `required`",
            field(at).1
        );
        log.note_field(Check::HollowWrapper, at, name, &format!("properties.{name}"), message);
    }
}

/// Whether the object at `at` is sure to have the field `name`, or has a constraint that is about it.
fn is_demanded(at: &Place, name: &str) -> bool {
    fn has_part_for(schema: &Schema, name: &str) -> bool {
        let mut parts = schema.all_of.iter().chain(&schema.any_of).chain(&schema.one_of);
        schema.requires(name) || parts.any(|part| has_part_for(part, name))
    }
    let default = at.here.0.properties.get(name).and_then(|field| field.default.as_ref());
    has_part_for(at.here.0, name) || default.is_some_and(|default| default != "") || is_in_rule(at, name)
}

/// Whether a CEL rule on `at` or above it selects its field `name`.
fn is_in_rule(at: &Place, name: &str) -> bool {
    let spellings = [name.to_owned(), format!("__{name}__")];
    let mut prefix = String::new();
    at.lineage().any(|node| {
        let mut rules =
            node.here.0.rules.iter().filter(|rule| !rule.is_transition() || rule.optional_old_self);
        let selects = |source: &str, name: &String| {
            let selection = format!("{prefix}.{name}");
            let mut rests = source.match_indices(&selection).map(|(at, _)| &source[at + selection.len()..]);
            rests.any(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let is_found = rules.any(|rule| spellings.iter().any(|name| selects(&rule.source, name)));
        if let Link::Field(step) = node.link {
            prefix = if node.here.0.items.is_some() { prefix.clone() } else { format!(".{step}{prefix}") };
        }
        is_found
    })
}

/// Under `initProvider`, a reference, selector or list item may have to be whole where it is given. If it cannot
/// be left out, that is the finding.
fn may_require(at: &Place) -> bool {
    match at.link {
        Link::Field(name) => name.ends_with("Ref") || name.ends_with("Selector"),
        _ => true,
    }
}
