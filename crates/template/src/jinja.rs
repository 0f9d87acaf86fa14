//! The language of `spec.render`: Jinja, with nothing to reach but the sources that a [`Job`] brings.
//!
//! The same job always gives the same bytes: there is no clock, and salts come from names.

mod binary;
pub mod bounds;
mod environment;
mod error;
mod filters;
mod lint;
mod quick;
mod source;
mod strict;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use minijinja::Value;
use serde::{Deserialize, Serialize};

use self::source::Source;
pub use self::{
    error::{Cause, Error},
    quick::Quick,
};

/// What the templates of one object may use up together. A unit pays for one step or for 64 bytes.
const FUEL: u64 = 500_000;

/// Values by key.
pub type Values = BTreeMap<String, Vec<u8>>;

/// The templates of one object, and all that they can see. It has no `Debug`, so it cannot end up in a log.
#[derive(Serialize, Deserialize)]
pub struct Job<'a> {
    /// The template of each key.
    pub templates: Cow<'a, BTreeMap<String, String>>,
    /// The values of each source, unless it does not exist.
    pub sources: BTreeMap<String, Option<Cow<'a, Values>>>,
    /// What to do with them.
    pub goal: Goal,
}

/// What a [`Job`] is for.
#[derive(Serialize, Deserialize)]
pub enum Goal {
    /// Only find the mistakes that show without any value.
    Check,
    /// Render.
    Render {
        /// The object's namespace and name, from which its salts are derived.
        owner: String,
        /// How many bytes the output has room for.
        room: usize,
    },
}

/// The result of a [`Job`].
#[derive(Default, Serialize, Deserialize)]
pub struct Rendered {
    /// What each template gave.
    pub values: Values,
    /// What that depends on, by source.
    pub reads: BTreeMap<String, Reads>,
}

/// What templates have asked of one source.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reads {
    /// The keys that were looked up, whether or not they exist. None was computed from a value.
    pub keys: BTreeSet<String>,
    /// Whether the result depends on which keys there are.
    pub listed: bool,
}

/// Where jobs run. Every engine that takes a job gives the same result.
pub trait Engine {
    /// Does `job`, and stops at the first error.
    fn run(&mut self, job: &Job) -> Result<Rendered, Error>;
}

/// Runs any job on the spot. Fuel does not bound all that a template can do, and exhausted memory or
/// stack aborts the process, so others' templates belong in a [`Worker`](crate::worker::Worker).
pub struct InProcess;

impl Engine for InProcess {
    fn run(&mut self, job: &Job) -> Result<Rendered, Error> {
        job.run(FUEL, |_| {})
    }
}

impl Job<'_> {
    /// As [`InProcess`], telling `starts` of each key before any work on it.
    pub(crate) fn run_reporting(&self, starts: impl FnMut(&str)) -> Result<Rendered, Error> {
        self.run(FUEL, starts)
    }

    /// An error that no one template is to blame for.
    pub(crate) fn error(&self, cause: Cause) -> Error {
        Error { key: self.templates.keys().next().cloned().unwrap_or_default(), position: None, cause }
    }

    fn run(&self, mut fuel: u64, mut starts: impl FnMut(&str)) -> Result<Rendered, Error> {
        let source = |(name, values): (&String, &Option<Cow<Values>>)| {
            (name.clone(), Arc::new(Source::new(values.as_deref())))
        };
        let sources: BTreeMap<String, Arc<Source>> = self.sources.iter().map(source).collect();
        let context = sources.iter().map(|(name, source)| (name, Value::from_dyn_object(source.clone())));
        let context = Value::from_pairs(context);
        let (mut values, mut size) = (Values::new(), 0);
        for (key, text) in self.templates.iter() {
            starts(key);
            let text = binary::escape(text.as_bytes());
            let fail = |offset, cause| Error::new(key, &text, offset, cause);
            let explain = |error: minijinja::Error| {
                fail(error::offset(&error, &text), error::explain(&error, &sources))
            };
            // Filters see a template's name, and derive their salts from it.
            let name = match &self.goal {
                Goal::Check => String::new(),
                Goal::Render { owner, .. } => format!("{owner}/{key}"),
            };
            let environment = environment::with_fuel(fuel);
            let template = environment.template_from_named_str(&name, &text);
            let template =
                template.map_err(|error| fail(error::offset(&error, &text), error::syntax(&error)))?;
            lint::check(&template, &environment, |name| sources.contains_key(name))
                .map_err(|(offset, cause)| fail(offset, Cause::Invalid(cause)))?;
            let Goal::Render { room, .. } = self.goal else { continue };

            let result = template.render_captured(context.clone());
            let literals = lint::literals(&template);
            sources.values().for_each(|source| source.settle_misses(&literals));
            let result = result.map_err(explain)?;
            fuel = result.state().fuel_levels().map_or(0, |(_, left)| left);
            let value = binary::unescape(result.output());
            size += value.len();
            if size > room {
                return Err(fail(None, Cause::TooLarge));
            }
            values.insert(key.clone(), value.into_owned());
        }
        let reads = sources.into_iter().map(|(name, source)| (name, source.take_reads())).collect();
        Ok(Rendered { values, reads })
    }
}
