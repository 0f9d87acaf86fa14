//! `spec.data`: keys made by substitution.

use std::collections::BTreeSet;

use marline_refs::{Id, Stamp};
use marline_template::{self as template, Template};

use super::{REFERENCE_LIMIT, Reference, TOO_LARGE, check_key, invalid};
use crate::{
    inputs::{Inputs, Unresolved},
    meta::Strings,
    output::SIZE_LIMIT,
    source::Data,
    status::Problem,
};

/// The template of each key, or what is wrong with it.
pub fn parse(data: &Strings) -> impl Iterator<Item = Result<(&String, Template<'_>), Problem>> {
    let mut distinct = BTreeSet::new();
    data.iter().map(move |(key, text)| {
        check_key(key, || field(key))?;
        let template = Template::parse(text).map_err(|error| invalid(field(key), error))?;
        let had_room = distinct.len() <= REFERENCE_LIMIT;
        distinct.extend(template.references().map(|found| (found.namespace, found.secret, found.key)));
        if had_room && distinct.len() > REFERENCE_LIMIT {
            return Err(invalid(field(key), format!("more than {REFERENCE_LIMIT} different references")));
        }
        Ok((key, template))
    })
}

/// Its references; none if it is invalid.
pub fn references(data: &Strings, id: &Id) -> Vec<Reference> {
    let templates: Vec<_> = parse(data).collect::<Result<_, _>>().unwrap_or_default();
    let mut references = Vec::new();
    for (key, template) in &templates {
        let distinct: BTreeSet<_> =
            template.references().map(|found| (source(id, found), found.key)).collect();
        references.extend(distinct.into_iter().map(|(source, read)| Reference {
            field: field(key),
            source,
            key: Some(read.to_owned()),
            optional: false,
        }));
    }
    references
}

pub fn render(data: &Strings, id: &Id, inputs: &Inputs, stamp: &mut Stamp) -> Result<Data, Problem> {
    let (mut values, mut size) = (Data::new(), 0);
    for (key, template) in parse(data).collect::<Result<Vec<_>, _>>()? {
        let pieces = template.resolve(|reference| {
            let source = source(id, reference);
            let value = inputs.value(&source, reference.key, stamp);
            value.map_err(|why| unresolved(reference, &source, why).at(field(key)))
        })?;
        size += pieces.iter().map(|piece| piece.len()).sum::<usize>();
        if size > SIZE_LIMIT {
            return Err(invalid(field(key), TOO_LARGE));
        }
        values.insert(key.clone(), pieces.concat());
    }
    Ok(values)
}

fn source(id: &Id, reference: template::Reference) -> Id {
    Id::secret(reference.namespace.unwrap_or(&id.namespace), reference.secret)
}

/// Tools match on these sentences in `status.message`, so their wording is fixed.
fn unresolved(reference: template::Reference, source: &Id, why: Unresolved) -> Problem {
    let template::Reference { text, key, secret, .. } = reference;
    let Problem { reason, cause, .. } = why.problem(source, key);
    let because = match why {
        Unresolved::NotGranted | Unresolved::OutOfScope => cause,
        Unresolved::NoSource => "the secret does not exist".to_owned(),
        Unresolved::NoKey => format!("the key '{key}' was not found in secret '{secret}'"),
    };
    reason.because(format_args!("Unable to resolve variable '{text}' because {because}."))
}

fn field(key: &str) -> String {
    format!("spec.data[{key}]")
}
