//! What the API server refuses in a CEL rule, short of its types and its cost.

use marline_validate::{ListType, RESOURCE_FIELDS, Schema, Type, field_for};

use super::{Place, structure::Demand};
use crate::{expression::selections, node::Link};

pub fn check(at: &Place, demand: &mut impl Demand) {
    let schema = at.here.0;
    let is_unkeyed = |node: &Place| {
        node.link == Link::Item
            && node.parent.is_some_and(|list| list.here.0.list_type != Some(ListType::Map))
    };
    for (index, rule) in schema.rules.iter().enumerate() {
        let mut refuse = |why: &str| {
            demand(
                false,
                &format!("x-kubernetes-validations[{index}].rule"),
                &format!("the rule {rule} {why}"),
            )
        };
        if rule.has_syntax_error() {
            refuse("has a syntax error");
        } else if !is_typed(schema) {
            refuse("stands on a value that has no type");
        } else if let Some(field) = selections(&rule.source).find_map(|fields| undeclared(at, &fields)) {
            refuse(&format!("selects {field}, which is not declared with a type"));
        } else if rule.is_transition() && at.lineage().any(is_unkeyed) {
            refuse("uses oldSelf within a list that is no map");
        } else if rule.optional_old_self && !rule.is_transition() {
            refuse("has optionalOldSelf, and does not use oldSelf");
        }
    }
}

fn undeclared<'a>(at: &Place, fields: &[&'a str]) -> Option<&'a str> {
    let (mut holder, mut is_root) = (at.here.0, at.is_root());
    for identifier in fields {
        let is_implied = (is_root || holder.is_resource) && RESOURCE_FIELDS.contains(identifier);
        if is_implied || holder.ty != Some(Type::Object) || holder.additional.is_some() {
            return None;
        }
        let Some((_, field)) = field_for(holder, identifier).filter(|(_, field)| is_typed(field)) else {
            return Some(identifier);
        };
        (holder, is_root) = (field, false);
    }
    None
}

/// Rules see nothing else.
fn is_typed(schema: &Schema) -> bool {
    schema.int_or_string
        || (schema.ty.is_some() && schema.items.as_deref().or(schema.values()).is_none_or(is_typed))
}
