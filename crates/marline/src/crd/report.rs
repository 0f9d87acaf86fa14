//! What `marline crd diff` tells its user.

use std::fmt;

use marline_compat::{Change, Harm};
use marline_refs::Id;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    /// How many CRDs were compared.
    compared: usize,
    /// How many changes break someone.
    breaking: usize,
    /// How many do not.
    compatible: usize,
    /// Those that have something to show.
    crds: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    name: String,
    pub changes: Vec<Change>,
    /// The stored objects that would be worse off, once for each field.
    objects: Vec<Object>,
}

#[derive(Serialize)]
struct Object {
    #[serde(flatten)]
    id: Id,
    version: String,
    path: String,
    message: String,
}

impl Entry {
    pub fn new(name: &str, changes: Vec<Change>) -> Self {
        Self { name: name.to_owned(), changes, objects: Vec::new() }
    }

    pub fn add_objects(&mut self, version: &str, harmed: Vec<(Id, Harm)>) {
        let object = |(id, Harm { path, message, .. })| Object {
            id,
            version: version.into(),
            path: path.to_string(),
            message,
        };
        self.objects.extend(harmed.into_iter().map(object));
    }
}

impl Report {
    /// Compatible changes are only counted, unless `all` are wanted.
    pub fn new(mut crds: Vec<Entry>, all: bool) -> Self {
        let changes = || crds.iter().flat_map(|crd| &crd.changes);
        let breaking = changes().filter(|change| change.is_breaking()).count();
        let (compared, compatible) = (crds.len(), changes().count() - breaking);
        crds.retain_mut(|crd| {
            crd.changes.retain(|change| all || change.is_breaking());
            !crd.changes.is_empty()
        });
        Self { compared, breaking, compatible, crds }
    }

    pub fn breaks(&self) -> bool {
        self.breaking > 0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names come from the input, and must not start a line that a terminal or a CI runner would obey.
        let mut line = |text: String| writeln!(f, "{}", text.replace(char::is_control, "\u{fffd}"));
        for Entry { name, changes, objects } in &self.crds {
            line(name.clone())?;
            for change in changes {
                line(format!(
                    "  {} {change}",
                    if change.is_breaking() { "breaking:" } else { "compatible:" }
                ))?;
                if change.is_breaking() {
                    line(format!("    stored objects: {}", change.stored))?;
                    line(format!("    manifests: {}", change.manifests))?;
                }
            }
            for Object { id, version, path, message } in objects {
                line(format!(
                    "  stored: {id} ({version}): {path}{}{message}",
                    if path.is_empty() { "" } else { ": " }
                ))?;
            }
        }
        let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let (compared, breaking) = (count(self.compared, "CRD"), count(self.breaking, "breaking change"));
        line(format!("{compared} compared: {breaking}, {} compatible", self.compatible))
    }
}
