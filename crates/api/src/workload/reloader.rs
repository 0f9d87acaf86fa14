//! Stakater Reloader's annotations. Any change to a source's data counts for them, whichever key it is in.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use marline_refs::{Id, Input, Kind};
use regex_lite::{Regex, RegexBuilder};

use super::Use;
use crate::{
    Json,
    inputs::Inputs,
    meta::Meta,
    names,
    status::{Problem, Reason},
};

pub const DOMAIN: &str = "reloader.stakater.com";
/// The most memory that one compiled pattern may take.
const PATTERN_LIMIT: usize = 64 << 10;

/// What the annotations of one workload ask for.
#[derive(Default, PartialEq)]
pub struct Reloader {
    /// The sources that count.
    named: BTreeSet<Id>,
    /// Those that count if they say so themselves.
    if_matching: BTreeSet<Id>,
    patterns: Vec<Pattern>,
    excluded: BTreeSet<Id>,
    /// How long after a change the restart comes.
    pub pause: Option<SignedDuration>,
    pub flaws: Vec<Problem>,
}

struct Pattern(&'static Kind, Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.as_str() == other.1.as_str()
    }
}

impl Reloader {
    pub fn parse(id: &Id, meta: &Meta, template: &Json, uses: &[Use]) -> Self {
        let mut reloader = Self::default();
        for (kind, word) in [(Kind::secret(), "secret"), (Kind::config_map(), "configmap")] {
            let keys = [
                format!("{word}.{DOMAIN}/reload"),
                format!("{DOMAIN}/search"),
                format!("{DOMAIN}/auto"),
                format!("{word}.{DOMAIN}/auto"),
            ];
            let mut values = keys.each_ref().map(|key| meta.annotation(key));
            if values.iter().all(Option::is_none) {
                values = keys.each_ref().map(|key| template["metadata"]["annotations"][key].as_str());
            }
            let [reload, search, auto, typed_auto] = values;

            let used = uses
                .iter()
                .filter(|it| it.is_visible && it.input.source.kind == *kind)
                .map(|it| it.input.source.clone());
            if [auto, typed_auto]
                .iter()
                .flatten()
                .any(|flag| ["1", "t", "T", "true", "True", "TRUE"].contains(flag))
            {
                reloader.named.extend(used);
            } else if search == Some("true") {
                reloader.if_matching.extend(used);
            }
            for item in list(reload) {
                // A dot in a name stands for any character.
                if names::is_dns_subdomain(item) && !item.contains('.') {
                    reloader.named.insert(kind.id(&id.namespace, item));
                } else if let Ok(regex) =
                    RegexBuilder::new(&format!("^{item}$")).size_limit(PATTERN_LIMIT).build()
                {
                    reloader.patterns.push(Pattern(kind, regex));
                } else {
                    reloader.flaw(
                        &keys[0],
                        format!("'{item}' is not a usable regular expression, and is skipped"),
                    );
                }
            }
            let excluded = list(meta.annotation(&format!("{word}s.exclude.{DOMAIN}/reload")));
            reloader.excluded.extend(excluded.map(|name| kind.id(&id.namespace, name)));
        }

        let key = format!("deployment.{DOMAIN}/pause-period");
        if let Some(period) = meta.annotation(&key).filter(|_| &*id.kind.name == "Deployment") {
            reloader.pause = period.parse().ok();
            if reloader.pause.is_none() {
                reloader.flaw(&key, "this is not a duration such as 90s or 5m, and is skipped".to_owned());
            }
        }
        reloader
    }

    pub fn is_on(&self) -> bool {
        self.named().next().is_some() || !self.patterns.is_empty() || !self.flaws.is_empty()
    }

    /// The sources that it knows by name.
    pub fn named(&self) -> impl Iterator<Item = &Id> {
        self.named.union(&self.if_matching)
    }

    /// For each kind that it has a pattern for, the id that stands for all in the namespace of `workload`.
    pub fn searched(&self, workload: &Id) -> impl Iterator<Item = Id> {
        self.patterns.iter().map(|Pattern(kind, _)| kind.id(&workload.namespace, ""))
    }

    pub fn matches(&self, source: &Id) -> bool {
        self.patterns.iter().any(|Pattern(kind, regex)| **kind == source.kind && regex.is_match(&source.name))
    }

    /// All that it follows, each with whether a change to it counts at present.
    pub fn inputs(&self, inputs: &Inputs, matched: &[Id]) -> Vec<(Input, bool)> {
        let input = |id: &Id| {
            let says = |word| {
                inputs.get(id).is_ok_and(|it| it.meta.annotation(&format!("{DOMAIN}/{word}")) == Some("true"))
            };
            // What `marline rotate` puts aside changes before anything has confirmed the new value.
            let is_aside = inputs.get(id).is_ok_and(|source| source.r#type == crate::source::PREVIOUS_TYPE);
            let is_followed = self.named.contains(id) || self.matches(id) || says("match");
            let counts = is_followed && !says("ignore") && !is_aside;
            (Input::new(id, Input::ALL), counts)
        };
        self.named().chain(matched).filter(|id| !self.excluded.contains(id)).map(input).collect()
    }

    fn flaw(&mut self, annotation: &str, cause: String) {
        self.flaws
            .push(Reason::InvalidInput.because(cause).at(format_args!("metadata.annotations[{annotation}]")));
    }
}

fn list(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty())
}
