//! What the API server refuses in a schema.

use std::{collections::BTreeSet, sync::LazyLock};

use marline_validate::{Additional, ListType, Pattern, Problem, RESOURCE_FIELDS, Schema, Type, nearest};

use super::{Check, Log, Place, rules};
use crate::{Json, node::Link};

/// The keywords that say what a value is. They may not stand inside `allOf`, `anyOf`, `oneOf` or `not`.
const STRUCTURAL: &str = "type description title default nullable additionalProperties x-kubernetes-validations \
    x-kubernetes-preserve-unknown-fields x-kubernetes-embedded-resource x-kubernetes-int-or-string \
    x-kubernetes-list-type x-kubernetes-list-map-keys x-kubernetes-map-type";
const CONSTRAINING: &str = "properties items required enum format pattern minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties allOf \
    anyOf oneOf not example externalDocs";
const UNSUPPORTED: &str = "$ref $schema id definitions dependencies patternProperties additionalItems";
/// What the root may not have if the status is a subresource, since the status is checked apart from it.
const ACROSS_STATUS: &str =
    "allOf anyOf oneOf not enum default minProperties maxProperties x-kubernetes-map-type";

/// Takes whether something holds, the keyword to blame if not, and what to say.
pub trait Demand: FnMut(bool, &str, &str) {}

impl<F: FnMut(bool, &str, &str)> Demand for F {}

pub fn check(at: &Place, log: &mut Log) {
    let has_status = log.crd.versions[log.index].has_status;
    let demand = &mut |holds: bool, keyword: &str, message: &str| {
        if !holds {
            log.note(Check::InvalidDefinition, at, keyword, message);
        }
    };
    let (schema, written) = at.here;
    keywords(schema, written, "", demand);
    types(at, demand);
    lists(schema, demand);
    rules::check(at, demand);
    for (keyword, part, written) in parts(schema, written) {
        nested(part, written, &keyword, (schema.int_or_string, at.is_root().then_some(schema)), demand);
    }
    if at.is_root() || schema.is_resource {
        resource(at, demand);
    }
    for keyword in ACROSS_STATUS.split(' ').filter(|_| at.is_root() && has_status) {
        demand(
            !is_set(&written[keyword]),
            keyword,
            &format!("`{keyword}` cannot stand at the root with a status subresource"),
        );
    }
    // The API server does not look at the defaults within a map's values.
    let default = schema.default.iter().filter(|_| at.lineage().all(|node| node.link != Link::Entry));
    let problems = default.flat_map(|default| schema.check(default));
    problems
        .filter(Problem::is_error)
        .for_each(|problem| demand(false, "default", &format!("its default is invalid: {problem}")));
}

fn is_set(value: &Json) -> bool {
    !value.is_null()
        && *value != false
        && *value != ""
        && value.as_array().is_none_or(|items| !items.is_empty())
}

/// `within` is the place of `schema` among the alternatives of a field, with a final dot.
fn keywords(schema: &Schema, written: &Json, within: &str, demand: &mut impl Demand) {
    static KNOWN: LazyLock<BTreeSet<&str>> =
        LazyLock::new(|| STRUCTURAL.split(' ').chain(CONSTRAINING.split(' ')).collect());
    for keyword in written.as_object().into_iter().flat_map(|keywords| keywords.keys()) {
        let message = if KNOWN.contains(keyword.as_str()) {
            continue;
        } else if UNSUPPORTED.split(' ').any(|unsupported| unsupported == keyword) {
            format!("`{keyword}` is not supported")
        } else {
            let hint =
                nearest(keyword, KNOWN.iter().copied()).map(|meant| format!("; did you mean {meant}?"));
            format!("`{keyword}` is no keyword of a schema{}", hint.unwrap_or_default())
        };
        demand(false, &format!("{within}{keyword}"), &message);
    }
    if written["uniqueItems"] == true {
        demand(
            false,
            &format!("{within}uniqueItems"),
            "`uniqueItems` cannot be true; use `x-kubernetes-list-type: set`",
        );
    }
    if let Some(cause) = schema.pattern.as_ref().and_then(Pattern::syntax_error) {
        demand(false, &format!("{within}pattern"), &format!("its pattern is invalid: {cause}"));
    }
}

fn types(at: &Place, demand: &mut impl Demand) {
    const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
    let (schema, written) = at.here;
    demand(schema.ty.is_some() || schema.int_or_string || schema.preserves_unknown, "", "has no `type`");
    demand(schema.ty != Some(Type::Array) || schema.items.is_some(), "type", "is a list, and has no `items`");
    demand(
        written[PRESERVE] != false,
        PRESERVE,
        "`x-kubernetes-preserve-unknown-fields` must be true or left out",
    );
    demand(
        !(schema.int_or_string && schema.preserves_unknown),
        PRESERVE,
        "an integer or string cannot preserve unknown fields",
    );
    let is_map = !matches!(schema.additional, None | Some(Additional::Allowed(true)));
    demand(
        !is_map || schema.properties.is_empty(),
        "additionalProperties",
        "cannot have both `properties` and `additionalProperties`",
    );
    if let Some(map_type) = schema.map_type.as_deref() {
        let is_valid = matches!(map_type, "atomic" | "granular") && schema.ty == Some(Type::Object);
        demand(is_valid, "x-kubernetes-map-type", "a map type is atomic or granular, and only for an object");
    }
}

/// The root, or an embedded resource.
fn resource(at: &Place, demand: &mut impl Demand) {
    let (schema, written) = at.here;
    let may_be_untyped = schema.ty.is_none() && !schema.is_resource;
    demand(
        schema.ty == Some(Type::Object) || may_be_untyped,
        "type",
        "is a resource, so its type must be object",
    );
    demand(
        schema.additional.is_none(),
        "additionalProperties",
        "is a resource, so it cannot have `additionalProperties`",
    );
    let has_fields = schema.preserves_unknown || !schema.properties.is_empty();
    demand(
        has_fields || !schema.is_resource,
        "",
        "is a resource, so it must have `properties` or preserve unknown fields",
    );
    demand(!(at.is_root() && schema.nullable), "nullable", "the root cannot be nullable");
    for (name, ty) in RESOURCE_FIELDS.into_iter().zip([Type::String, Type::String, Type::Object]) {
        let is_right = schema.properties.get(name).is_none_or(|field| field.ty == Some(ty));
        demand(is_right, &format!("properties.{name}"), &format!("{name} must be {ty}"));
    }
    let metadata = &written["properties"]["metadata"];
    let keys = |value: &Json| {
        value.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let is_plain = keys(metadata).iter().all(|keyword| matches!(&**keyword, "type" | "properties"))
        && keys(&metadata["properties"]).iter().all(|field| matches!(&**field, "name" | "generateName"));
    demand(
        is_plain || !at.is_root(),
        "properties.metadata",
        "of metadata, only name and generateName may be described",
    );
}

fn lists(schema: &Schema, demand: &mut impl Demand) {
    const TYPE: &str = "x-kubernetes-list-type";
    const KEYS: &str = "x-kubernetes-list-map-keys";
    demand(
        schema.list_type.is_none() || schema.ty == Some(Type::Array),
        TYPE,
        "has a list type, and is no list",
    );
    let is_map = schema.list_type == Some(ListType::Map);
    demand(
        is_map != schema.list_keys.is_empty(),
        TYPE,
        "a list has keys if, and only if, its list type is map",
    );
    let Some(items) = schema.items.as_deref().filter(|_| is_map || schema.list_type == Some(ListType::Set))
    else {
        return;
    };
    demand(!items.nullable, "items.nullable", "the items of a set or map cannot be nullable");
    let is_fit = match items.ty {
        Some(Type::Object) => is_map || items.map_type.as_deref() == Some("atomic"),
        Some(Type::Array) => !is_map && matches!(items.list_type, None | Some(ListType::Atomic)),
        _ => !is_map,
    };
    demand(is_fit, TYPE, "the items of a map must be objects, and those of a set scalar or atomic");
    for key in &schema.list_keys {
        let is_fit = items.properties.get(key).is_some_and(|field| {
            !matches!(field.ty, Some(Type::Object | Type::Array))
                && !field.nullable
                && (items.requires(key) || field.default.is_some())
        });
        demand(
            is_fit,
            KEYS,
            &format!(
                "its key {key} must be a scalar field that is never null, and is required or has a default"
            ),
        );
    }
}

/// The schemas under `allOf`, `anyOf`, `oneOf` and `not`, each with its place and as it was written.
fn parts<'a>(schema: &'a Schema, written: &'a Json) -> impl Iterator<Item = (String, &'a Schema, &'a Json)> {
    let lists = [("allOf", &schema.all_of), ("anyOf", &schema.any_of), ("oneOf", &schema.one_of)].into_iter();
    let listed = lists.flat_map(move |(keyword, parts)| {
        parts
            .iter()
            .enumerate()
            .map(move |(index, part)| (format!("{keyword}[{index}]."), part, &written[keyword][index]))
    });
    listed.chain(schema.not.as_deref().map(|part| ("not.".into(), part, &written["not"])))
}

/// Checks one alternative. At the root, what it constrains must also be declared `outside` the alternatives.
fn nested(
    part: &Schema,
    written: &Json,
    within: &str,
    (may_have_type, outside): (bool, Option<&Schema>),
    demand: &mut impl Demand,
) {
    keywords(part, written, within, demand);
    for keyword in STRUCTURAL
        .split(' ')
        .filter(|keyword| is_set(&written[keyword]) && !(may_have_type && *keyword == "type"))
    {
        demand(
            false,
            &format!("{within}{keyword}"),
            &format!("`{keyword}` cannot stand inside allOf, anyOf, oneOf or not"),
        );
    }
    for (place, part, written) in parts(part, written) {
        nested(part, written, &format!("{within}{place}"), (may_have_type, outside), demand);
    }
    for (name, field) in &part.properties {
        let (place, declared) =
            (format!("{within}properties.{name}"), outside.and_then(|outside| outside.member(name)));
        demand(
            outside.is_none() || declared.is_some(),
            &place,
            &format!("{name} is constrained, and not declared"),
        );
        nested(field, &written["properties"][name], &(place + "."), (false, declared), demand);
    }
    if let Some(items) = &part.items {
        let declared = outside.and_then(|outside| outside.items.as_deref());
        nested(items, &written["items"], &format!("{within}items."), (false, declared), demand);
    }
}
