//! The Jinja language, without a cluster. The end-to-end tests try its results on real programs.

mod errors;
mod filters;
mod properties;

use std::borrow::Cow;

use marline_template::jinja::{Cause, Engine, Error, Goal, InProcess, Job};

/// A job with the one key `k`, whose source `db` holds `value` as `v`, and whose source `gone` is absent.
fn job(text: &str, value: &[u8]) -> Job<'static> {
    let db = [("user".to_owned(), b"app".to_vec()), ("v".to_owned(), value.to_vec())];
    Job {
        templates: Cow::Owned([("k".to_owned(), text.to_owned())].into()),
        sources: [("db".to_owned(), Some(Cow::Owned(db.into()))), ("gone".to_owned(), None)].into(),
        goal: Goal::Render { owner: "shop/t".to_owned(), room: 1 << 20 },
    }
}

fn run(engine: &mut dyn Engine, job: &Job) -> Result<Vec<u8>, Error> {
    engine.run(job).map(|mut rendered| rendered.values.remove("k").unwrap())
}

fn bytes(text: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    run(&mut InProcess, &job(text, value.as_ref())).unwrap_or_else(|error| panic!("{text}: {error:?}"))
}

fn render(text: &str, value: impl AsRef<[u8]>) -> String {
    String::from_utf8(bytes(text, value)).unwrap()
}

fn error(text: &str, value: impl AsRef<[u8]>) -> Error {
    run(&mut InProcess, &job(text, value.as_ref())).expect_err(text)
}

fn refusal(text: &str, value: impl AsRef<[u8]>) -> String {
    match error(text, value).cause {
        Cause::Invalid(why) => why,
        other => panic!("{text}: {other:?}"),
    }
}
