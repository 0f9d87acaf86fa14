//! How long a change may take: what the user's `timeouts` block says, or else the provider.

use std::time::Duration;

use jiff::SignedDuration;
use marline_api::{Json, JsonMap};
use marline_cty::{Block, Path, Shape, Value};

/// The block in which users give limits.
pub const TIMEOUTS: &str = "timeouts";
const OPERATIONS: [&str; 5] = ["create", "read", "update", "delete", "default"];
/// The key of the private data under which SDKv2 has each operation's limit, in nanoseconds.
const SDK_KEY: &str = "e2bfb730-ecaa-11e6-8f88-34363bc7c4c0";

/// The limit of `operation`, for a resource with that `timeouts` block and `private` data.
pub fn limit(operation: &str, timeouts: &Json, private: &[u8]) -> Option<Duration> {
    let given = given(operation, timeouts).and_then(|text| text.parse::<SignedDuration>().ok());
    let own = || Some(Duration::from_nanos(parse(private).get(SDK_KEY)?[operation].as_f64()? as u64));
    given.and_then(|given| given.try_into().ok()).or_else(own).filter(|limit| !limit.is_zero())
}

/// Gives `state` the limits of `config`, and returns whether they are new. Nothing outside has them, so they
/// are no reason to call the provider; but it takes those of a read and a deletion from the state.
pub fn take(block: &Block, config: &Value, state: &mut Value) -> bool {
    let Some(Shape::Nested(nested)) = block.fields.get(TIMEOUTS).map(|field| &field.shape) else {
        return false;
    };
    // A few types have an ordinary argument of this name.
    if !nested.block.fields.keys().all(|name| OPERATIONS.contains(&name.as_str())) {
        return false;
    }
    let [new, old] = [config, &*state].map(|value| value.attribute(TIMEOUTS).to_plain_json());
    state.set(&Path::default().attribute(TIMEOUTS), config.attribute(TIMEOUTS).clone());
    OPERATIONS.iter().any(|operation| given(operation, &new) != given(operation, &old))
}

/// The private data `target`, with the limits that SDKv2 has put in `source`.
pub fn copy(source: &[u8], target: &[u8]) -> Vec<u8> {
    let Some(limits) = parse(source).remove(SDK_KEY) else { return target.to_vec() };
    let mut private = parse(target);
    private.insert(SDK_KEY.to_owned(), limits);
    Json::from(private).to_string().into()
}

fn given<'a>(operation: &str, timeouts: &'a Json) -> Option<&'a str> {
    timeouts.get(0).unwrap_or(timeouts)[operation].as_str()
}

fn parse(private: &[u8]) -> JsonMap {
    serde_json::from_slice(private).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_users_limit_counts_before_the_providers() {
        let private = json!({SDK_KEY: {"create": 86_400_000_000_000_u64}, "other": "x"}).to_string();
        let seconds = |operation, timeouts, private: &[u8]| {
            limit(operation, &timeouts, private).map(|limit| limit.as_secs())
        };
        assert_eq!(seconds("create", Json::Null, private.as_bytes()), Some(86_400));
        assert_eq!(seconds("create", json!({"create": "1h30m"}), private.as_bytes()), Some(5400));
        assert_eq!(seconds("delete", json!([{"delete": "1.5m"}]), b""), Some(90));
        assert_eq!(seconds("delete", json!({"create": "1m"}), private.as_bytes()), None);
        assert_eq!(seconds("delete", json!({"delete": "-1m"}), b"\xff"), None);
        assert_eq!(seconds("create", Json::Null, &copy(private.as_bytes(), b"")), Some(86_400));
    }
}
