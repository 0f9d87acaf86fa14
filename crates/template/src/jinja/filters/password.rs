//! Password hashes.

use std::ops::RangeInclusive;

use bcrypt::Version;
use minijinja::{Error, State, Value, value::Kwargs};

use super::{bytes, refuse, salt, text};

const DEFAULT_COST: u32 = 10;
const COSTS: RangeInclusive<u32> = 4..=14;
/// An object can pay for about 40 hashes of the default cost, which take a few seconds.
const FUEL_PER_ROUND: u64 = 12;

/// `$2a$` is the prefix that every library reads.
pub fn bcrypt(
    state: &mut State,
    password: &Value,
    cost: Option<u32>,
    named: Kwargs,
) -> Result<String, Error> {
    hash(state, password, cost, &named, Version::TwoA)
}

/// One line as `htpasswd -B` writes it, without the newline.
pub fn htpasswd(
    state: &mut State,
    password: &Value,
    user: &Value,
    cost: Option<u32>,
    named: Kwargs,
) -> Result<String, Error> {
    let user = text(state, user)?;
    if user.is_empty() || user.contains(|c: char| c == ':' || c.is_control()) {
        return Err(refuse("htpasswd: a user name cannot be empty, or hold ':' or a line break"));
    }
    Ok(format!("{user}:{}", hash(state, password, cost, &named, Version::TwoY)?))
}

fn hash(
    state: &mut State,
    password: &Value,
    cost: Option<u32>,
    named: &Kwargs,
    version: Version,
) -> Result<String, Error> {
    let cost = cost.or(named.get("cost")?).unwrap_or(DEFAULT_COST);
    named.assert_all_used()?;
    if !COSTS.contains(&cost) {
        return Err(refuse(format!("bcrypt's cost must be from {} to {}", COSTS.start(), COSTS.end())));
    }
    // Whoever checks the hash would ignore the rest, and so accept other passwords too.
    let password = bytes(state, password)?;
    if !(1..=72).contains(&password.len()) || password.contains(&0) {
        return Err(refuse("bcrypt takes a password of 1 to 72 bytes, none of them zero"));
    }
    state.consume_fuel(FUEL_PER_ROUND << cost)?;
    let hash = bcrypt::hash_with_salt(password, cost, salt(state, &[]));
    Ok(hash.map_err(|_| refuse("bcrypt failed"))?.format_for_version(version))
}
