//! Text in a template that looks like a reference, and is not one.

use marline_template::Template;

use super::Spec;
use crate::{
    annotations::{self, Place},
    meta::Meta,
    status::Problem,
    suspicious::warning,
};

const MISSPELT: &str = "this looks like a reference, but stays text; write $(secret > key), with no space \
    after '(' or before ')'";
const JINJA: &str = "this looks like Jinja, but stays text; Jinja belongs under spec.render";
const SUBSTITUTION: &str =
    "this looks like a reference, but stays text; $(secret > key) belongs under spec.data";

/// No reference is longer than this: two names, a key and some space.
const REACH: usize = 600;

impl Spec {
    /// What it would write without complaint, although that is hardly what was meant.
    pub fn warnings(&self) -> Vec<Problem> {
        let mut warnings = Vec::new();
        let mut warn = |map: &str, key: &str, text: &str, at: Option<usize>, cause: &str| {
            if let Some(at) = at {
                let line = text[..at].matches('\n').count() + 1;
                warnings
                    .push(warning(format_args!("spec.{map}[{key}]"), format_args!("line {line}: {cause}")));
            }
        };
        for (key, text) in self.data.iter() {
            let misspelt = attempts(text).find(|(_, attempt)| !is_reference(attempt));
            warn("data", key, text, misspelt.map(|(at, _)| at), MISSPELT);
            warn("data", key, text, find_jinja(text), JINJA);
        }
        for (key, text) in &self.render {
            warn("render", key, text, attempts(text).next().map(|(at, _)| at), SUBSTITUTION);
        }
        let metadata = &self.template.metadata;
        let meta = Meta {
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.clone(),
            ..Meta::default()
        };
        warnings.extend(annotations::review(&meta, Place::Source, "spec.template.metadata"));
        warnings
    }
}

/// Each `$(` or `${` that names joined by `>` follow, with its offset. A shell's `$(cat a > b)` is none.
fn attempts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices('$').filter_map(|(at, _)| {
        let rest = text[at + 1..].strip_prefix(['(', '{'])?;
        let inner = &rest[..rest.floor_char_boundary(REACH)];
        let inner = &inner
            [..inner.find(|c: char| !is_name(c) && c != '>' && !c.is_whitespace()).unwrap_or(inner.len())];
        let closer = rest[inner.len()..].chars().next();
        let names: Vec<&str> = inner.split('>').map(str::trim).filter(|name| !name.is_empty()).collect();
        let is_attempt = names.len() > 1
            && names.iter().all(|name| name.chars().all(is_name))
            && matches!(closer, None | Some(')' | '}'));
        is_attempt.then(|| (at, &text[at..at + 2 + inner.len() + usize::from(closer.is_some())]))
    })
}

fn is_reference(text: &str) -> bool {
    // One with too many parts is an error already.
    Template::parse(text).ok().is_none_or(|template| template.references().next().is_some())
}

/// Where `text` has a statement, or a lookup like `{{ db.password`. Go's `{{ .Name }}` is another's template.
fn find_jinja(text: &str) -> Option<usize> {
    let is_jinja = |rest: &str| {
        let Some(inner) = rest.strip_prefix(['{', '%']) else { return false };
        let inner = inner.trim_start_matches(['-', ' ']);
        let after = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let word = &inner[..inner.len() - after.len()];
        if rest.starts_with('%') {
            ["if", "for", "set"].contains(&word)
        } else {
            !word.is_empty() && after.starts_with(['.', '['])
        }
    };
    text.match_indices('{').map(|(at, _)| at).find(|at| is_jinja(&text[at + 1..]))
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn told(map: &str, text: &str) -> String {
        let spec = Spec::deserialize(json!({map: {"k": text}})).unwrap();
        spec.warnings().iter().map(Problem::to_string).collect()
    }

    #[test]
    fn what_is_nearly_a_reference_is_told_with_its_line() {
        for text in ["$(a > t )", "$( a > t)", "${a > t}", "$(a >> t)", "$(a > t", "$(a\u{a0}> t)"] {
            assert_eq!(
                told("data", &format!("$(a > b)\n{text}")),
                format!("spec.data[k]: line 2: {MISSPELT}")
            );
        }
        for text in ["{{ db.password }}", "{{db['a.b']}}", "{%- if x %}"] {
            assert!(told("data", text).ends_with(JINJA), "{text}");
        }
        assert!(told("render", "{{ a.b }}$(a > b)").ends_with(SUBSTITUTION));
    }

    #[test]
    fn other_languages_are_left_alone() {
        for text in
            ["$(n > a > b)", "$(cat a > b)", "$(date > /x)", "$(HOME)", "{{ .Labels.a }}", "{{job}}", "{%d}"]
        {
            assert_eq!(told("data", text), "", "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_is_ever_quoted(text in r"(\$\(|\$\{|\{\{|\{%|\)|\}|>|hunter|\.| |\n|é|\u{a0}){0,16}") {
            prop_assert!(!(told("data", &text) + &told("render", &text)).contains("hunter"));
        }
    }
}
