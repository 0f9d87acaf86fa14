//! The diff, the lint and the validator, held to what a real API server does.

use std::{env, iter::repeat_with};

use futures::{StreamExt, stream};
use http::Method;
use marline_compat::{Change, Check, Manifests, diff, lint};
use marline_testkit::Handle;
use marline_validate::{Crd, Problem, same_value};

use super::{definition, generate::Generator, install, with_spec, yaml};
use crate::lab::*;

const CASES: usize = 200;

/// `SEED` tries other cases.
fn generator() -> Generator {
    Generator(fastrand::Rng::with_seed(env::var("SEED").map_or(1, |seed| seed.parse().unwrap())))
}

fn refusals(definition: &Json) -> Vec<String> {
    let findings = lint(definition).into_iter().filter(|finding| finding.check == Check::InvalidDefinition);
    findings.map(|finding| finding.message).collect()
}

/// What the API server would store, or its reasons not to.
async fn try_create(collection: &Handle, object: &Json) -> Result<Json, String> {
    match collection
        .send(Method::POST, "?dryRun=All&fieldValidation=Strict", "application/json", object)
        .await
    {
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 422) => Err(refusal.message),
        reply => Ok(reply.unwrap()),
    }
}

/// A schema before and after a change, each that of the field `name` of the spec.
struct Case {
    name: String,
    schemas: [Json; 2],
    crds: [Crd; 2],
}

impl Case {
    fn generate(generator: &mut Generator, name: String) -> Self {
        let wrap = |schema: &Json| {
            with_spec("example.com", json!({"type": "object", "properties": {&name: holder(schema)}}))
        };
        let old = repeat_with(|| generator.schema(2)).find(|old| refusals(&wrap(old)).is_empty()).unwrap();
        let change = || {
            let mut new = old.clone();
            generator.change(&mut new, true);
            new
        };
        let new = repeat_with(change).find(|new| *new != old && refusals(&wrap(new)).is_empty()).unwrap();
        Self {
            crds: [&old, &new].map(|schema| Crd::parse(&wrap(schema)).unwrap()),
            schemas: [old, new],
            name,
        }
    }

    /// The spec that the validator would store, by the old and by the new schema.
    fn admit(&self, spec: &Json) -> [Result<Json, Vec<Problem>>; 2] {
        self.crds.each_ref().map(|crd| {
            let mut object = json!({"metadata": {"name": "a"}, "spec": spec});
            let problems = crd.versions[0].admit(&mut object);
            if problems.is_empty() { Ok(object["spec"].take()) } else { Err(problems) }
        })
    }

    /// A few specs, led by those that seem to tell the two schemas apart.
    fn specs(&self, generator: &mut Generator) -> Vec<Json> {
        let mut specs: Vec<_> =
            (0..60).map(|_| json!({&self.name: generator.value(&holder(&self.schemas[0]))})).collect();
        specs.retain(|spec| spec[&self.name].is_object());
        let mut chosen = specs.split_off(specs.len() - 2);
        specs.sort_by_cached_key(|spec| match self.admit(spec) {
            [Ok(_), Err(_)] => 0,
            [Ok(old), Ok(new)] if old != new => 1,
            [Ok(_), _] => 2,
            _ => 3,
        });
        specs.dedup();
        chosen.extend(specs.into_iter().take(3));
        chosen
    }
}

/// Keeps a default from showing in the objects of other cases.
fn holder(schema: &Json) -> Json {
    json!({"type": "object", "properties": {"a": schema}})
}

#[tokio::test]
async fn whatever_the_api_server_newly_refuses_the_diff_called_breaking() {
    let (space, mut generator) = (space().await, generator());
    let cases: Vec<_> = (0..CASES).map(|n| Case::generate(&mut generator, format!("case{n}"))).collect();
    // The API server takes seconds to serve a new kind, so one kind holds all the old schemas and one all the new.
    let groups = ["old.example.com", "new.example.com"];
    for (side, group) in groups.into_iter().enumerate() {
        let fields: Json = cases.iter().map(|case| (&case.name, holder(&case.schemas[side]))).collect();
        install(&space, &with_spec(group, json!({"type": "object", "properties": fields}))).await;
    }
    let trials: Vec<_> = cases
        .iter()
        .flat_map(|case| case.specs(&mut generator).into_iter().map(move |spec| (case, spec)))
        .collect();
    let space = &space;
    let trial = async |(case, spec): &(&Case, Json)| {
        let story = format!("{spec} under {} and then {}", case.schemas[0], case.schemas[1]);
        let (mut accepted, mut faults) = (Vec::new(), Vec::new());
        for (group, expected) in groups.into_iter().zip(case.admit(spec)) {
            let api = format!("{group}/v1");
            let object = json!({"apiVersion": api, "kind": "Thing", "metadata": {"name": "a"}, "spec": spec});
            let actual = try_create(&space.handle(&api, "Thing", ""), &object).await;
            let agree = match (&actual, &expected) {
                (Ok(actual), Ok(expected)) => same_value(&actual["spec"], expected),
                (actual, expected) => actual.is_err() && expected.is_err(),
            };
            faults.extend((!agree).then(|| {
                format!("{story}: by {group}, the server says {actual:?} and the validator {expected:?}")
            }));
            accepted.push(actual.is_ok());
        }
        let changes = diff(Some(&case.crds[0]), Some(&case.crds[1]));
        let is_newly_refused = accepted == [true, false];
        let is_told = changes.iter().any(|change| change.manifests != Manifests::Unaffected);
        faults.extend(
            (is_newly_refused && !is_told)
                .then(|| format!("{story} is newly refused, and the diff has only {changes:?}")),
        );
        (is_newly_refused, accepted[0] && !changes.iter().any(Change::is_breaking), faults)
    };
    let outcomes: Vec<_> = stream::iter(&trials).map(trial).buffer_unordered(4).collect().await;
    let faults: Vec<_> = outcomes.iter().flat_map(|(.., faults)| faults).cloned().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let refused = outcomes.iter().filter(|(is_newly_refused, ..)| *is_newly_refused).count();
    let spared = outcomes.iter().filter(|(_, is_called_compatible, _)| *is_called_compatible).count();
    assert!(
        refused > CASES / 2 && spared > CASES / 2,
        "too few tell anything: {refused} refused, {spared} spared"
    );
}

/// The test above shows that the validator speaks for the API server, and it is much quicker.
#[test]
fn whatever_the_validator_newly_refuses_the_diff_called_breaking() {
    let mut generator = generator();
    for _ in 0..3 * CASES {
        let case = Case::generate(&mut generator, "case".into());
        if !diff(Some(&case.crds[0]), Some(&case.crds[1])).iter().any(Change::is_breaking) {
            for spec in case.specs(&mut generator) {
                let [old, new] = case.admit(&spec);
                assert!(
                    old.is_err() || new.is_ok(),
                    "{spec} under {} and then {}: {new:?}",
                    case.schemas[0],
                    case.schemas[1]
                );
            }
        }
    }
}

#[tokio::test]
async fn the_lint_refuses_the_definitions_that_the_api_server_refuses() {
    let (space, mut generator) = (space().await, generator());
    let crds = space.global().handle("apiextensions.k8s.io/v1", "CustomResourceDefinition", "");
    let cases = yaml(include_str!("definitions.yaml"));
    let listed = |name: &str| cases[name].as_array().unwrap().iter().cloned();
    let specs = listed("specs").chain(repeat_with(|| generator.schema(2)).take(CASES));
    let roots = listed("roots").map(|root| definition("example.com", root));
    let edited = listed("definitions").map(|edit| {
        Json::from(marline_api::form::completed(edit, &definition("example.com", json!({"type": "object"}))))
    });
    let mut faults = Vec::new();
    for definition in specs.map(|spec| with_spec("example.com", spec)).chain(roots).chain(edited) {
        let (actual, expected) = (try_create(&crds, &definition).await.err(), refusals(&definition));
        if actual.is_none() != expected.is_empty() {
            faults.push(format!(
                "the server says {actual:?} and the lint {expected:?} of {}",
                definition["spec"]
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
