//! Crossplane's record of a create whose result only the provider can name.
//!
//! If such a create is cut short, nothing can tell whether it happened. The resource then stops until a
//! person says so, rather than risk making a second one.

use jiff::Timestamp;
use marline_api::{
    managed::EXTERNAL_NAME,
    meta::Meta,
    status::{Problem, Reason},
};

const PENDING: &str = "crossplane.io/external-create-pending";
pub const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
pub const FAILED: &str = "crossplane.io/external-create-failed";

/// Notes that a create is about to start. An external name can only be that of a predecessor.
pub fn begin(meta: &mut Meta) {
    meta.annotations.remove(EXTERNAL_NAME);
    mark(meta, PENDING);
}

/// Sets one of the three annotations to now.
pub fn mark(meta: &mut Meta, annotation: &str) {
    meta.annotations.insert(annotation.to_owned(), Timestamp::now().to_string());
}

/// Fails if a create was started and its outcome never recorded.
pub fn check(meta: &Meta) -> Result<(), Problem> {
    let time = |annotation| meta.annotation(annotation).and_then(|time| time.parse::<Timestamp>().ok());
    if time(PENDING) <= time(SUCCEEDED).max(time(FAILED)) {
        return Ok(());
    }
    Err(Reason::ReconcileError.because(format_args!(
        "cannot determine creation result: if the resource exists, give its id in the annotation {EXTERNAL_NAME}; \
         if not, remove the annotation {PENDING}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_create_later_than_every_outcome_is_in_doubt() {
        let mut meta = Meta::default();
        assert!(check(&meta).is_ok());
        meta.annotations.insert(SUCCEEDED.into(), "2024-01-01T00:00:00Z".into());
        mark(&mut meta, PENDING);
        assert!(check(&meta).is_err());
        mark(&mut meta, FAILED);
        assert!(check(&meta).is_ok());
    }
}
