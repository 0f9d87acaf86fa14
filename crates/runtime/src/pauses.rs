//! The pauses that the API server has asked for with `Retry-After`.
//!
//! Each holds back all requests about one kind. It holds no others, since one kind's broken webhook must not
//! stop the rest or cost the Lease.

use std::{collections::HashMap, time::Duration};

use http::{StatusCode, header::RETRY_AFTER, response::Parts};
use memchr::memmem;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_mins(1);
/// The API server's words while it fills the cache of a kind. For a new kind that takes milliseconds.
const FILLING: &[u8] = b"storage is (re)initializing";

/// When each ends, by the group and plural name of its kind.
#[derive(Default)]
pub struct Pauses(HashMap<String, Instant>);

impl Pauses {
    /// Notes the pause, if any, that the reply to a request for `path` asks for.
    pub fn note_refusal(&mut self, path: &str, head: &Parts, body: &[u8], now: Instant) {
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let Some(seconds) = seconds else { return };
        let is_busy = matches!(head.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        // A second is the least that the header can say. It says more once the filling drags on.
        let is_new_kind = seconds == 1 && memmem::find(body, FILLING).is_some();
        if is_busy && !is_new_kind {
            let end = self.0.entry(kind(path)).or_insert(now);
            *end = (*end).max(now + Duration::from_secs(seconds).min(LONGEST));
        }
    }

    /// When requests for `path` may go on, unless they may `now`.
    pub fn end(&mut self, path: &str, now: Instant) -> Option<Instant> {
        self.0.retain(|_, end| *end > now);
        if self.0.is_empty() { None } else { self.0.get(&kind(path)).copied() }
    }
}

fn kind(path: &str) -> String {
    let segments: Vec<&str> = path.split('?').next().unwrap_or_default().split('/').collect();
    let (group, rest) = match segments.as_slice() {
        ["", "api", _, rest @ ..] => ("", rest),
        ["", "apis", group, _, rest @ ..] => (*group, rest),
        _ => ("", &[][..]),
    };
    match rest {
        ["namespaces", _, plural, ..] | [plural, ..] => format!("{group}/{plural}"),
        [] => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use http::Response;

    use super::*;

    /// For how many seconds a refused write of a Secret holds back a request for `path`.
    fn pause(code: u16, retry_after: &str, body: &[u8], path: &str) -> Option<u64> {
        let reply = Response::builder().status(code).header(RETRY_AFTER, retry_after).body(()).unwrap();
        let (mut pauses, now) = (Pauses::default(), Instant::now());
        pauses.note_refusal("/api/v1/namespaces/a/secrets/b", &reply.into_parts().0, body, now);
        let end = pauses.end(path, now)?;
        assert_eq!(pauses.end(path, end), None);
        Some((end - now).as_secs())
    }

    #[test]
    fn a_pause_holds_back_its_kind_and_no_other() {
        for (path, expected) in [
            ("/api/v1/secrets?watch=1", Some(16)),
            ("/api/v1/namespaces/other/secrets", Some(16)),
            ("/api/v1/namespaces/secrets", None),
            ("/api/v1/namespaces/a/configmaps/secrets", None),
            ("/apis/vault.example.com/v1/namespaces/a/secrets/b", None),
            ("/apis", None),
        ] {
            assert_eq!(pause(429, "16", b"", path), expected, "{path}");
        }
    }

    #[test]
    fn only_a_busy_server_is_waited_for_and_not_for_ever() {
        for (code, retry_after, body, expected) in [
            (503, "2", &b""[..], Some(2)),
            (429, "18446744073709551615", b"", Some(60)),
            (429, "soon", b"", None),
            (500, "1", b"", None),
            (429, "1", FILLING, None),
            (429, "4", FILLING, Some(4)),
        ] {
            assert_eq!(pause(code, retry_after, body, "/api/v1/secrets"), expected, "{code} {retry_after}");
        }
    }
}
