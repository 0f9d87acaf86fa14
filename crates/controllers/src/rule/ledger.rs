//! What has been found out about each watched object, and who uses what. It does no I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use marline_api::{rule::Spec, status::Problem};
use marline_refs::{Id, Kind};

/// How many broken references a rule's status lists.
const EXAMPLES: usize = 10;

/// The names of some rules.
pub type Names = Box<[Arc<str>]>;

/// What one object comes to.
#[derive(PartialEq)]
pub struct Finding {
    /// The rules that cover it.
    pub rules: Names,
    pub claims: Box<[Claim]>,
    pub broken: Box<[Broken]>,
    /// The key of its memo.
    pub memo: u64,
}

/// What has to be kept for an object.
#[derive(PartialEq)]
pub struct Claim {
    pub target: Id,
    pub key: Option<Arc<str>>,
}

#[derive(Clone, PartialEq)]
pub struct Broken {
    pub problem: Problem,
    /// The rules that follow the reference.
    pub rules: Names,
}

/// The figures in a rule's status.
#[derive(Default)]
pub struct Tally {
    pub objects: usize,
    pub broken: usize,
    pub examples: Vec<String>,
}

/// What a new finding means for others.
#[derive(Default)]
pub struct Change {
    /// The targets of the claims that have ended.
    pub released: Vec<Id>,
    /// The memo of an object that is gone.
    pub stray: Option<u64>,
    pub is_counted: bool,
}

#[derive(Default)]
pub struct Ledger {
    findings: BTreeMap<Id, Finding>,
    users: HashMap<Id, BTreeSet<Id>>,
    broken: HashMap<Kind, usize>,
    /// The objects that could not be assessed or nudged.
    pub stuck: BTreeMap<Id, Problem>,
    /// The objects whose marks could not be written.
    pub unmarked: BTreeMap<Id, Problem>,
}

impl Ledger {
    /// Records what `id` comes to, or with `None` that it no longer matters.
    pub fn set(&mut self, id: &Id, new: Option<Finding>) -> Change {
        if self.findings.get(id) == new.as_ref() {
            return Change::default();
        }
        let old = self.findings.remove(id);
        let [was, is] =
            [&old, &new].map(|finding| finding.as_ref().map_or(&[][..], |finding| &finding.claims));
        for Claim { target, .. } in was {
            if self.users.get_mut(target).is_some_and(|users| users.remove(id) && users.is_empty()) {
                self.users.remove(target);
            }
        }
        for Claim { target, .. } in is {
            self.users.entry(target.clone()).or_default().insert(id.clone());
        }
        let released =
            was.iter().filter(|claim| !is.contains(claim)).map(|claim| claim.target.clone()).collect();

        let [was, is] =
            [&old, &new].map(|finding| finding.as_ref().map(|finding| (&finding.rules, &finding.broken)));
        let broken = self.broken.entry(id.kind.clone()).or_default();
        *broken = *broken + is.map_or(0, |is| is.1.len()) - was.map_or(0, |was| was.1.len());
        let stray =
            old.as_ref().map(|old| old.memo).filter(|memo| new.as_ref().is_none_or(|new| new.memo != *memo));
        let change = Change { released, stray, is_counted: was != is || stray.is_some() };
        self.findings.extend(new.map(|new| (id.clone(), new)));
        change
    }

    /// The findings about the objects of `kind`, by namespace and name.
    pub fn of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = (&'a Id, &'a Finding)> {
        let findings = self.findings.range(kind.id("", "")..);
        findings.take_while(move |(id, _)| id.kind == *kind)
    }

    pub fn memos(&self) -> impl Iterator<Item = u64> {
        self.findings.values().map(|finding| finding.memo)
    }

    /// Those that claim `target`, each with the key that it claims.
    pub fn users<'a>(&'a self, target: &'a Id) -> impl Iterator<Item = (&'a Id, Option<&'a str>)> {
        self.users.get(target).into_iter().flatten().flat_map(move |user| {
            let claims = self.findings[user].claims.iter().filter(move |claim| claim.target == *target);
            claims.map(move |claim| (user, claim.key.as_deref()))
        })
    }

    /// How many references of the objects of `kind` are broken.
    pub fn broken(&self, kind: &Kind) -> usize {
        self.broken.get(kind).copied().unwrap_or_default()
    }

    pub fn tally(&self, kind: &Kind, rule: &Arc<str>) -> Tally {
        let mut tally = Tally::default();
        for (id, finding) in self.of(kind).filter(|(_, finding)| finding.rules.contains(rule)) {
            tally.objects += 1;
            for Broken { problem, .. } in finding.broken.iter().filter(|broken| broken.rules.contains(rule)) {
                tally.broken += 1;
                tally.examples.extend((tally.broken <= EXAMPLES).then(|| format!("{id}: {problem}")));
            }
        }
        tally
    }

    /// Whether there is an object of `kind` that it has no finding about.
    pub fn lacks(&self, kind: &Kind) -> bool {
        self.stuck.keys().any(|id| id.kind == *kind && !self.findings.contains_key(id))
    }

    /// A failure that concerns a rule with that `spec`.
    pub fn trouble(&self, spec: &Spec) -> Option<Problem> {
        let is_used = |target| self.users(target).any(|(user, _)| user.kind == spec.target);
        let stuck = self.stuck.iter().filter(|(id, _)| id.kind == spec.target);
        let unmarked = self.unmarked.iter().filter(|(target, _)| spec.protect && is_used(target));
        stuck.chain(unmarked).map(|(_, problem)| problem.clone()).next()
    }
}

#[cfg(test)]
mod tests {
    use marline_api::status::Reason;

    use super::*;

    fn finding(keys: &[&str], broken: usize) -> Option<Finding> {
        let rules = Names::from(["rule".into()]);
        let claims = keys.iter().map(|key| Claim { target: Id::secret("a", "s"), key: Some((*key).into()) });
        let broken =
            vec![Broken { problem: Reason::KeyNotFound.because("gone"), rules: rules.clone() }; broken];
        Some(Finding { rules, claims: claims.collect(), broken: broken.into(), memo: 7 })
    }

    #[test]
    fn claims_and_counts_follow_the_last_finding_and_leave_nothing_behind() {
        let (mut ledger, kind, secret) = (Ledger::default(), Kind::new("test", "App"), Id::secret("a", "s"));
        let (app, other) = (kind.id("a", "app"), Kind::new("test", "Other").id("a", "other"));
        ledger.set(&other, finding(&[], 1));
        assert!(ledger.set(&app, finding(&["k", "l"], 12)).is_counted);
        let Tally { objects, broken, examples } = ledger.tally(&kind, &"rule".into());
        assert_eq!((objects, broken, examples.len(), &*examples[0]), (1, 12, 10, "App 'a/app': gone"));
        assert_eq!(ledger.tally(&kind, &"another".into()).objects, 0);

        let change = ledger.set(&app, finding(&["l"], 12));
        assert_eq!((change.released, change.is_counted), (vec![secret.clone()], false));
        assert_eq!(Vec::from_iter(ledger.users(&secret)), [(&app, Some("l"))]);
        assert_eq!(ledger.set(&app, None).stray, Some(7));
        assert_eq!((ledger.broken(&kind), ledger.broken(&other.kind), ledger.users.len()), (0, 1, 0));
    }
}
