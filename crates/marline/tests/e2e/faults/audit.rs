//! What an end state cannot show: whether every write on the way was allowed. No I/O.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use anyhow::{Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use http::Method;
use marline_api::{
    managed::FINALIZER,
    rule::{IN_USE, NUDGE},
};
use marline_testkit::{
    Commit,
    fault_proxy::{Call, Write},
};

use super::{
    scenario::{Intent, MARKER, Scenario, value_in},
    user::{Calm, User},
};

/// All that the operator has changed for one user.
pub struct Audit<'a> {
    user: &'a User<'a>,
    writes: Vec<&'a Call>,
    commits: Vec<&'a Commit>,
}

impl<'a> Audit<'a> {
    pub fn new(user: &'a User, writes: &'a [Write], commits: &'a [Commit]) -> Self {
        let writes = writes.iter().filter(|write| write.took_effect()).map(|write| &write.call);
        Self {
            user,
            writes: writes
                .filter(|call| call.subject.contains(&user.name) && !call.is_of("events"))
                .collect(),
            commits: commits.iter().filter(|commit| commit.sql.contains(&user.name)).collect(),
        }
    }

    pub fn check(&self) -> Result<()> {
        self.outputs_are_whole_and_never_go_back()?;
        self.nothing_is_created_twice()?;
        self.a_create_is_on_record_first()?;
        self.a_late_write_would_fail()?;
        self.user.calms.iter().try_for_each(|calm| {
            self.nothing_in_use_is_let_go(calm)?;
            self.each_change_restarts_and_nudges_once(calm)?;
            self.readers_follow_the_database(calm)
        })
    }

    fn outputs_are_whole_and_never_go_back(&self) -> Result<()> {
        let history: Vec<Intent> = self.user.history.iter().map(|(_, intent)| *intent).collect();
        // The spec and the Secret come by different watches, so each has its own place in the history.
        let mut reached: HashMap<String, [usize; 2]> = HashMap::new();
        for (call, text) in self.outputs() {
            let (revision, password) = text.split_once(':').map_or((None, &*text), |(a, b)| (Some(a), b));
            let matches: [&dyn Fn(&Intent) -> bool; 2] = [
                &|intent| revision.is_none_or(|revision| revision == intent.revision.to_string()),
                &|intent| password == intent.password(),
            ];
            for (place, matches) in reached.entry(call.object()).or_default().iter_mut().zip(matches) {
                let Some(ahead) = history[*place..].iter().position(matches) else {
                    bail!("'{text}' is outdated, or was never asked for: {call}")
                };
                *place += ahead;
            }
        }
        Ok(())
    }

    fn nothing_is_created_twice(&self) -> Result<()> {
        let lives = self.changes(|_| true, |old, new| new.exists && !old.exists);
        let retypings =
            if self.user.scenario == Scenario::Jinja { self.user.intent.revision as usize } else { 0 };
        for verb in [Method::POST, Method::DELETE] {
            at_most(lives + retypings, self.writes.iter().copied().filter(|call| call.verb == verb))?;
        }
        for statement in ["CREATE ROLE", "DROP ROLE"] {
            let count = self.commits.iter().filter(|commit| commit.sql.contains(statement)).count();
            ensure!(count <= lives, "{count} times {statement} for {lives} objects");
        }
        Ok(())
    }

    fn a_create_is_on_record_first(&self) -> Result<()> {
        for create in self.commits.iter().filter(|commit| commit.sql.contains("CREATE ROLE")) {
            let earlier = || self.writes.iter().rev().filter(|call| call.sent < create.sent);
            let finalizers = earlier().filter(|call| call.is_of("roles")).find_map(|call| finalizers(call));
            ensure!(
                finalizers.is_some_and(|all| all.contains(FINALIZER)),
                "a role came before its finalizer"
            );
            let state =
                earlier().find(|call| call.is_of("marline-system") && call.subject.contains("\"Role\""));
            ensure!(state.is_some_and(|call| call.verb != Method::DELETE), "a role came before its state");
        }
        Ok(())
    }

    /// A Lease does not fence. A status needs only the UID, since an outdated one is simply written again.
    fn a_late_write_would_fail(&self) -> Result<()> {
        for call in self.writes.iter().filter(|call| call.verb != Method::POST) {
            let needed =
                if call.is_of("status") || call.verb == Method::DELETE { "uid" } else { "resourceVersion" };
            ensure!(call.body.to_string().contains(needed), "it has no precondition: {call}");
        }
        Ok(())
    }

    fn nothing_in_use_is_let_go(&self, calm: &Calm) -> Result<()> {
        for call in self.writes.iter().filter(|call| calm.covers(call.sent)) {
            let is_unmarking =
                call.body["metadata"]["labels"].get(IN_USE).is_some_and(|label| label.is_null());
            let is_revision = call.is_of(&self.user.name)
                && matches!(self.user.scenario, Scenario::Substitution | Scenario::Jinja | Scenario::User);
            let is_deletion = call.verb == Method::DELETE && !is_revision;
            ensure!(
                !is_unmarking && !is_deletion && finalizers(call).is_none_or(|all| all != "[]"),
                "in use: {call}"
            );
        }
        let is_dropped =
            self.commits.iter().any(|commit| calm.covers(commit.sent) && commit.sql.contains("DROP"));
        ensure!(!is_dropped, "a role in use was dropped");
        Ok(())
    }

    fn each_change_restarts_and_nudges_once(&self, calm: &Calm) -> Result<()> {
        let reads_a_template = self.user.scenario == Scenario::Role;
        let changes = self.changes(
            |moment| calm.covers(moment),
            |old, new| old.value != new.value || (reads_a_template && old.revision != new.revision),
        );
        let is_signal = |call: &&Call| {
            call.body["spec"]["template"].is_object()
                || call.body["metadata"]["annotations"][NUDGE].is_string()
        };
        at_most(changes, self.writes.iter().copied().filter(|call| calm.covers(call.sent)).filter(is_signal))
    }

    fn readers_follow_the_database(&self, calm: &Calm) -> Result<()> {
        for (call, text) in
            self.outputs().filter(|(call, _)| self.user.scenario.has_role() && calm.covers(call.sent))
        {
            let quoted = format!("'{}'", text.rsplit(':').next().unwrap_or_default());
            let is_set =
                self.commits.iter().any(|commit| commit.sent < call.sent && commit.sql.contains(&quoted));
            ensure!(is_set, "PostgreSQL did not have {quoted} yet: {call}");
        }
        Ok(())
    }

    /// The writes of an output's value.
    fn outputs(&self) -> impl Iterator<Item = (&Call, String)> {
        self.writes.iter().filter_map(|call| Some((*call, value_in(&call.body["data"])?)))
    }

    /// How many of the user's edits were made at a moment that `counts`, and were of that sort.
    fn changes(
        &self,
        counts: impl Fn(Instant) -> bool,
        is_of_sort: impl Fn(Intent, Intent) -> bool,
    ) -> usize {
        self.user
            .history
            .windows(2)
            .filter(|pair| counts(pair[1].0) && is_of_sort(pair[0].1, pair[1].1))
            .count()
    }
}

impl Calm {
    fn covers(&self, moment: Instant) -> bool {
        self.since <= moment && self.until.is_none_or(|until| moment < until)
    }
}

/// Fails if more than `limit` of `calls` are for one object. A request counts once: a conflict sends a create
/// twice, and both take effect if the garbage collector comes between.
fn at_most<'a>(limit: usize, calls: impl Iterator<Item = &'a Call>) -> Result<()> {
    let mut requests: HashMap<String, HashSet<Instant>> = HashMap::new();
    for call in calls {
        let sent = requests.entry(call.object()).or_default();
        sent.insert(call.sent);
        ensure!(sent.len() <= limit, "one more than the {limit} that the edits call for: {call}");
    }
    Ok(())
}

fn finalizers(call: &Call) -> Option<String> {
    call.body["metadata"].get("finalizers").map(ToString::to_string)
}

/// Fails if a secret value, or one of the `credentials`, is in `logs` or in any write but for a Secret's data.
pub fn check_secrecy(logs: &str, writes: &[Write], credentials: &[&str]) -> Result<()> {
    let mut written = logs.to_owned();
    for Write { call, .. } in writes {
        let mut body = call.body.clone();
        body.as_object_mut().filter(|_| call.is_of("secrets")).map(|secret| secret.remove("data"));
        written += &body.to_string();
    }
    for secret in credentials.iter().chain([&MARKER]) {
        let base64 = (0..3).map(|skip| BASE64_STANDARD_NO_PAD.encode(&secret[skip..skip + 9]));
        let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
        let numbers = format!("{:?}", secret.as_bytes()).trim_matches(['[', ']']).to_owned();
        for trace in base64.chain([secret.to_string(), hex, numbers.replace(' ', ""), numbers]) {
            if let Some(at) = written.find(&trace) {
                bail!(
                    "a secret has leaked: {}",
                    &written[written.floor_char_boundary(at.saturating_sub(300))..at]
                );
            }
        }
    }
    Ok(())
}
