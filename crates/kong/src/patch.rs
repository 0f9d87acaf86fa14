//! One item of `configPatches`: an RFC 6902 `add` that also makes the parents it lacks.

use marline_api::{Json, JsonMap};

use crate::value::{self, Fault, MAX_DEPTH};

/// The most nulls that one path may pad new lists with.
const MAX_PADDING: i64 = 1000;

/// Adds `value`, which must be exactly one JSON value, to `config` at `path`.
///
/// A path without its leading slash is a fault. Kong refuses `a`, but takes `a/b` for `/b`, which nobody means.
pub fn apply_patch(config: &mut Json, path: &str, value: &[u8]) -> Result<(), Fault> {
    let steps = steps(path)?;
    value::check_size(value)?;
    let value = value::json(value).ok_or_else(|| match value.trim_ascii() {
        [] => Fault::value("is empty, and a patch's value must be JSON"),
        _ => Fault::value("must be JSON, so a string needs its double quotes"),
    })?;
    let Some((last, parents)) = steps.split_last() else {
        if !value.is_object() && !value.is_array() {
            return Err(Fault::value(
                "must hold a JSON object, since the empty path replaces the whole config",
            ));
        }
        *config = value;
        return Ok(());
    };
    let mut padding = MAX_PADDING;
    let mut parents = parents.iter().zip(&steps[1..]);
    let parent = parents.try_fold(config, |node, (step, next)| descend(node, step, next, &mut padding));
    let added = parent.and_then(|parent| add(parent, last, value).map(drop));
    added.map_err(|cause| Fault::Path(format!("'{path}' {cause}")))
}

/// The member names and list positions in `path`.
pub(crate) fn steps(path: &str) -> Result<Vec<String>, Fault> {
    // Kong pastes the path between quotes into the text of a patch, so JSON's escapes apply.
    let decoded: String = serde_json::from_str(&format!("\"{path}\""))
        .map_err(|_| Fault::Path(format!("{path:?} has a quote, a backslash or a control character")))?;
    let mut parts = decoded.split('/');
    if parts.next() != Some("") {
        return Err(Fault::Path(format!("'{path}' must start with a slash: write '/{path}'")));
    }
    let steps: Vec<_> = parts.map(|part| part.replace("~1", "/").replace("~0", "~")).collect();
    if steps.iter().any(String::is_empty) {
        return Err(Fault::Path(format!("'{path}' has a slash too many")));
    }
    if steps.len() > MAX_DEPTH {
        return Err(Fault::Path(format!("has more than {MAX_DEPTH} steps")));
    }
    Ok(steps)
}

/// The child `step` of `node`. If it is missing or null, it is made to suit the step after it.
fn descend<'a>(
    node: &'a mut Json,
    step: &str,
    next: &str,
    padding: &mut i64,
) -> Result<&'a mut Json, &'static str> {
    let mut pad = |list: &mut Vec<Json>, length: i64| {
        let missing = (length - list.len() as i64).max(0);
        *padding = padding.saturating_sub(missing);
        if *padding < 0 {
            return Err("would pad lists with more than 1000 nulls");
        }
        list.extend((0..missing).map(|_| Json::Null));
        Ok(())
    };
    let is_there = |child: Option<&Json>| child.is_some_and(|child| !child.is_null());
    if node.is_object() && is_there(node.get(step)) {
        return Ok(&mut node[step]);
    }
    if let (Some(length), Ok(index)) = (node.as_array().map(Vec::len), step.parse::<i64>()) {
        let at = usize::try_from(if index < 0 { index + length as i64 } else { index });
        if let Some(at) = at.ok().filter(|at| is_there(node.get(at))) {
            return Ok(&mut node[at]);
        }
        node.as_array_mut().map_or(Ok(()), |list| pad(list, index.max(0)))?;
    }
    // Kong makes such a parent, and then cannot find it again.
    if step.contains(['/', '~']) || (node.is_array() && step == "-") {
        return Err("has a parent that must exist first");
    }
    let child = match next.parse::<i64>() {
        Ok(..-1) => return Err(PAST_THE_END),
        Ok(index) => {
            let mut list = Vec::new();
            pad(&mut list, index)?;
            list.into()
        }
        Err(_) if next == "-" => Json::Array(Vec::new()),
        Err(_) => JsonMap::new().into(),
    };
    add(node, step, child)
}

const PAST_THE_END: &str = "has a position outside its list";

/// Sets a member or inserts an item, and returns it.
fn add<'a>(parent: &'a mut Json, step: &str, value: Json) -> Result<&'a mut Json, &'static str> {
    match parent {
        Json::Object(members) => {
            let member = members.entry(step).or_insert(Json::Null);
            *member = value;
            Ok(member)
        }
        Json::Array(items) => {
            let index: i64 =
                if step == "-" { Ok(-1) } else { step.parse() }.map_err(|_| "names a member of a list")?;
            let at = usize::try_from(if index < 0 { index + 1 + items.len() as i64 } else { index });
            let at = at.ok().filter(|at| *at <= items.len()).ok_or(PAST_THE_END)?;
            items.insert(at, value);
            Ok(&mut items[at])
        }
        _ => Err("leads through a value that is neither an object nor a list"),
    }
}
