//! Gets a provider to plan what Marline means, where Terraform's own rules mean something else:
//! an argument that is not enforced keeps its outside value, and a secret in doubt is sent again.

use marline_api::{Json, JsonMap};
use marline_cty::{Block, Field, Nesting, Shape, Value};
use marline_managed::driver::{Desired, Fault, FaultClass};
use marline_tfplugin::{Instance, Plan, Plugin, ResourceType};

use crate::fault;

/// The plan from `prior` to `desired`, and the top-level fields that it changes.
pub async fn plan(
    plugin: &Plugin,
    resource: ResourceType<'_>,
    prior: Option<Instance>,
    desired: Desired<'_>,
) -> Result<(Plan, Vec<String>), Fault> {
    let block = &resource.schema.block;
    let invalid = |error| fault::from(error, FaultClass::Invalid);
    let ask = async |prior: Option<&Instance>, config: &Value| {
        plugin
            .plan(resource, prior, Some(config))
            .await
            .map_err(|error| fault::from(error, FaultClass::Failed))
    };
    check_text(block, desired.arguments)?;
    let mut config =
        block.conform(&with_versions(block, desired.arguments)).map_err(|error| invalid(error.into()))?;
    plugin.validate(resource, &config).await.map_err(invalid)?;
    let Some(mut prior) = prior else { return Ok((ask(None, &config).await?, Vec::new())) };

    // A provider sends a write-only value only when its companion changes.
    let versions: Vec<String> = desired.resend.iter().filter_map(|name| version_of(block, name)).collect();
    versions.iter().for_each(|name| set(&mut prior.value, name, Value::Null));
    let mut plan = ask(Some(&prior), &config).await?;

    let mut kept = block.changed(&prior.value, &plan.planned);
    kept.retain(|name| {
        !desired.enforce.contains(name)
            && !versions.contains(name)
            && can_keep(name, &block.fields[name], &plan)
    });
    if !kept.is_empty() {
        kept.iter().for_each(|name| {
            set(
                &mut config,
                name,
                without(&block.fields[name], prior.value.attribute(name), |field| {
                    !field.optional && !field.required
                }),
            )
        });
        plan = ask(Some(&prior), &config).await?;
    }

    // Forgetting a value makes the provider send it. If it would replace instead, the value cannot have changed.
    let changes = block.changed(&prior.value, &plan.planned);
    let is_hidden = |name: &&String| {
        !changes.contains(name)
            && block
                .fields
                .get(*name)
                .is_some_and(|field| holds(field, |field| field.sensitive && !field.write_only))
    };
    let hidden: Vec<&String> = desired
        .resend
        .iter()
        .filter(is_hidden)
        .filter(|name| desired.arguments.contains_key(*name))
        .collect();
    if !hidden.is_empty() {
        let mut forgetful = prior.clone();
        for name in hidden {
            set(
                &mut forgetful.value,
                name,
                without(&block.fields[name], prior.value.attribute(name), |field| field.sensitive),
            );
        }
        let resending = ask(Some(&forgetful), &config).await?;
        if resending.requires_replace.is_empty() {
            (prior, plan) = (forgetful, resending);
        }
    }

    let mut changes = block.changed(&prior.value, &plan.planned);
    changes.extend(plan.requires_replace.iter().filter_map(|path| fault::names(path).into_iter().next()));
    // A write-only value shows in no plan. One inside a block travels only if that block changes too.
    let is_unsent = |name: &&String| {
        let field = block.fields.get(*name).filter(|_| desired.arguments.contains_key(*name));
        field.is_some_and(|field| {
            if field.write_only {
                changes.is_empty()
            } else {
                holds(field, |field| field.write_only) && !changes.contains(name)
            }
        })
    };
    match desired.resend.iter().find(is_unsent) {
        Some(name) => {
            let cause = "the provider sends a new write-only value only when the version beside it changes";
            Err(Fault { path: vec![name.clone()], ..FaultClass::Invalid.because(cause) })
        }
        None => Ok((plan, changes)),
    }
}

/// Providers normalise text, and would store another secret than the one given.
fn check_text(block: &Block, arguments: &JsonMap) -> Result<(), Fault> {
    let secret = arguments.iter().filter(|(name, _)| {
        block.fields.get(*name).is_some_and(|field| holds(field, |field| field.sensitive || field.write_only))
    });
    match secret.into_iter().find(|(_, value)| !unicode_normalization::is_nfc(&value.to_string())) {
        Some((name, _)) => {
            let cause = "the text is not in Unicode's normal form C, so the provider would change it";
            Err(Fault { path: vec![name.clone()], ..FaultClass::Invalid.because(cause) })
        }
        None => Ok(()),
    }
}

/// `arguments`, with a version for each write-only value that has none.
fn with_versions(block: &Block, arguments: &JsonMap) -> Json {
    let mut completed = arguments.clone();
    for version in arguments.keys().filter_map(|name| version_of(block, name)) {
        completed.entry(version).or_insert(1.into());
    }
    completed.into()
}

fn version_of(block: &Block, name: &str) -> Option<String> {
    let companions = ["version", "revision"].map(|word| format!("{name}_{word}"));
    companions.into_iter().find(|companion| {
        block.fields.get(name).is_some_and(|field| field.write_only) && block.fields.contains_key(companion)
    })
}

/// Whether the planned change of a field is one that a configuration can prevent. A deprecated field
/// mirrors its successor, and an unknown value is the provider's to work out.
fn can_keep(name: &str, field: &Field, plan: &Plan) -> bool {
    (field.optional || field.required)
        && !field.deprecated
        && name != "id"
        && !matches!(plan.planned.attribute(name), Value::Unknown)
}

/// The `value` of `field`, with null for each field that is `unwanted`, at any depth.
fn without(field: &Field, value: &Value, unwanted: fn(&Field) -> bool) -> Value {
    if unwanted(field) {
        return Value::Null;
    }
    let Shape::Nested(nested) = &field.shape else { return value.clone() };
    let object = |value: &Value| {
        let entry = |(name, field): (&String, &Field)| {
            (name.clone(), without(field, value.attribute(name), unwanted))
        };
        if value.is_null() {
            Value::Null
        } else {
            Value::Map(nested.block.fields.iter().map(entry).collect())
        }
    };
    match (nested.nesting, value) {
        (Nesting::Single | Nesting::Group, value) => object(value),
        (_, Value::List(items)) => Value::List(items.iter().map(object).collect()),
        (_, Value::Map(items)) => {
            Value::Map(items.iter().map(|(key, item)| (key.clone(), object(item))).collect())
        }
        (_, value) => value.clone(),
    }
}

fn holds(field: &Field, is: fn(&Field) -> bool) -> bool {
    is(field)
        || matches!(&field.shape, Shape::Nested(nested) if nested.block.fields.values().any(|field| holds(field, is)))
}

fn set(object: &mut Value, name: &str, value: Value) {
    if let Value::Map(attributes) = object {
        attributes.insert(name.to_owned(), value);
    }
}
