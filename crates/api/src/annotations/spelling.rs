//! Which annotation a mistyped key was meant to be.

use strsim::osa_distance;

use super::Known;

/// The first parts of the prefixes whose annotations Marline reads.
const OWNERS: [&str; 2] = ["marline", "crossplane"];

/// How much a key resembles a known one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// It is about the same thing, but may mean the opposite, as `disallow-namespaces` does.
    Near,
    /// It differs in case, separators or prefix, and by at most one letter.
    Plain,
}

/// Whether the prefix of `key` is Marline's or Crossplane's, however it is spelt.
pub fn is_addressed_to_marline(key: &str) -> bool {
    split(key).is_some()
}

/// Whether the prefix of `key` is Marline's, however it is spelt.
pub fn is_marlines(key: &str) -> bool {
    split(key).is_some_and(|(owner, _)| owner == OWNERS[0])
}

/// The one of `all` that `key` resembles most.
pub fn nearest<'a>(key: &str, all: &'a [Known]) -> Option<(&'a Known, Likeness)> {
    let name = fold(split(key)?.1);
    let compare = |known: &'a Known| {
        let (_, meant) = known.key.split_once('/')?;
        let distance = osa_distance(&name, &fold(meant));
        // Crossplane has keys of its own, such as `claim-namespace`, so there a common word says nothing.
        let topic = meant.rsplit('-').next()?.trim_end_matches(['s', 'd']);
        let has_topic = is_marlines(key) && topic.len() > 4 && name.contains(topic);
        (distance <= (name.len() / 3).min(3) || has_topic).then_some((distance, known))
    };
    let (distance, known) = all.iter().filter_map(compare).min_by_key(|(distance, _)| *distance)?;
    Some((known, if distance <= 1 { Likeness::Plain } else { Likeness::Near }))
}

/// Whose `key` is, and its name.
fn split(key: &str) -> Option<(&'static str, &str)> {
    let (prefix, name) = key.split_once('/').or_else(|| key.rsplit_once('.'))?;
    let parts = || prefix.split('.').chain(prefix.split('-'));
    let owner = OWNERS.into_iter().find(|owner| parts().any(|part| resembles(part, owner)))?;
    Some((owner, name))
}

fn resembles(part: &str, owner: &str) -> bool {
    // Every key of every object comes by here, so the distance is the last to be asked.
    let shares_an_end =
        part.get(..1).is_some_and(|first| first.eq_ignore_ascii_case(&owner[..1])) || part.ends_with("ne");
    part == owner
        || part.len().abs_diff(owner.len()) <= 1
            && shares_an_end
            && osa_distance(&part.to_ascii_lowercase(), owner) <= 1
}

fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '_', '.'], "").replace("allowed", "allow")
}
