//! Whether one pattern matches all that another does.

use std::collections::HashSet;

use marline_validate::Pattern;
use regex_automata::{hybrid::dfa::DFA, util::start};

/// The search gives up beyond this many pairs of states.
const STATE_LIMIT: usize = 20_000;

/// Whether it can be proved that `new` matches every text that `old` does. No pattern matches any text.
pub fn includes(new: &Pattern, old: Option<&Pattern>) -> bool {
    search(&new.translated(), &old.map(Pattern::translated).unwrap_or_default()).unwrap_or(false)
}

/// Runs both automata on all texts at once, looking for one that only `old` matches.
fn search(new: &str, old: &str) -> Option<bool> {
    // Clearing a full cache would invalidate the states that are kept here, so it fails instead.
    let config = DFA::config().cache_capacity(32 << 20).minimum_cache_clear_count(Some(0));
    let build = |pattern| DFA::builder().configure(config.clone()).build(pattern).ok();
    let (new, old) = (build(new)?, build(old)?);
    let (mut new_cache, mut old_cache) = (new.create_cache(), old.create_cache());
    let start = start::Config::new();
    // The old state is `None` once the old pattern has matched, since whatever follows cannot undo that.
    let first =
        (new.start_state(&mut new_cache, &start).ok()?, Some(old.start_state(&mut old_cache, &start).ok()?));
    let (mut seen, mut pending) = (HashSet::from([first]), vec![first]);
    while let Some((in_new, in_old)) = pending.pop() {
        let old_matches = match in_old {
            Some(state) => old.next_eoi_state(&mut old_cache, state).ok()?.is_match(),
            None => true,
        };
        if old_matches && !new.next_eoi_state(&mut new_cache, in_new).ok()?.is_match() {
            return Some(false);
        }
        for byte in 0..=u8::MAX {
            let next_new = new.next_state(&mut new_cache, in_new, byte).ok()?;
            let next_old =
                in_old.map(|state| old.next_state(&mut old_cache, state, byte)).transpose().ok()?;
            let is_settled = next_new.is_match() || next_old.is_some_and(|state| state.is_dead());
            let next = (next_new, next_old.filter(|state| !state.is_match()));
            if !is_settled && seen.insert(next) {
                pending.push(next);
            }
        }
        if seen.len() > STATE_LIMIT {
            return None;
        }
    }
    Some(true)
}
