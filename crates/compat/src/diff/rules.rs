//! Changes to CEL rules.
//!
//! A new rule is compatible if logic alone shows that every old object passes it: because the old rules imply
//! it, or because it is only about fields that no old object has.

use std::collections::HashMap;

use marline_validate::{Rule, Schema, field_for};

use super::schemas::{Log, Pair};
use crate::{
    change::{Class, HARMLESS, Manifests, Stored, TIGHTER},
    expression::{Logic, selections},
};

/// A proof is given up after this many steps.
const STEP_LIMIT: usize = 20_000;
/// And is not tried with more atoms than this, since each takes a level of recursion.
const ATOM_LIMIT: usize = 200;

/// A set of the results that an expression may have.
type Results = u8;
const TRUE: Results = 1;
const FALSE: Results = 2;
const ERROR: Results = 4;

pub fn compare(at: &Pair, log: &mut Log) {
    let (old, new) = (at.here.0.schema, at.here.1.schema);
    for rule in new.rules.iter().filter(|rule| !old.rules.contains(rule)) {
        let (effect, why) = match unguarded_field(rule, new) {
            _ if follows(rule, at) => (HARMLESS, ", which every valid object passes".into()),
            _ if rule.optional_old_self => ((Stored::Restricted, Manifests::Refused), String::new()),
            _ if is_immutability(rule) => ((Stored::Restricted, Manifests::Unaffected), String::new()),
            _ if rule.is_transition() => {
                ((Stored::Stuck, Manifests::Unaffected), ", which is checked on every update".into())
            }
            Some(field) => {
                ((Stored::Stuck, Manifests::Refused), format!(", which is an error where {field} is not set"))
            }
            None => (TIGHTER, String::new()),
        };
        log.note(at, Class::Rule, effect, format!("has the new rule {rule}{why}"));
    }
    for rule in old.rules.iter().filter(|rule| !new.rules.contains(rule)) {
        log.note(at, Class::Rule, HARMLESS, format!("no longer has the rule {rule}"));
    }
}

/// Whether the rule only forbids change, and so holds for a value that stays as it is.
fn is_immutability(rule: &Rule) -> bool {
    let same = rule.source.replace("oldSelf", "self");
    rule.is_transition() && same.split_once("==").is_some_and(|(left, right)| left.trim() == right.trim())
}

/// An optional field that the rule reads without ever asking whether it is set.
fn unguarded_field(rule: &Rule, schema: &Schema) -> Option<String> {
    selections(&rule.source).find_map(|fields| {
        let mut holder = schema;
        for (depth, identifier) in fields.iter().enumerate() {
            let (name, field) = field_for(holder, identifier)?;
            let path = fields[..=depth].join(".");
            let is_guarded = rule.source.contains(&format!("has(self.{path})"));
            if !holder.requires(name) && field.default.is_none() && !is_guarded {
                return Some(path);
            }
            holder = field;
        }
        None
    })
}

/// Whether `rule` is true wherever the old rules of the same place were.
fn follows(rule: &Rule, at: &Pair) -> bool {
    // An old rule counts only if it ran whenever the new one will, and with the same `oldSelf`.
    let counts = |old: &&Rule| {
        !old.is_transition() || (rule.is_transition() && old.optional_old_self == rule.optional_old_self)
    };
    let premises = at.here.0.schema.rules.iter().filter(counts).map(|old| Logic::parse(&old.source));
    let (premise, conclusion) = (Logic::All(premises.collect()), Logic::parse(&rule.source));
    let mut proof = Proof {
        premise: &premise,
        conclusion: &conclusion,
        atoms: Vec::new(),
        values: HashMap::new(),
        steps: 0,
    };
    proof.collect(&conclusion, at);
    // The atoms that only the old rules have are left open.
    let own = proof.atoms.len();
    proof.collect(&premise, at);
    proof.atoms.truncate(own);
    own <= ATOM_LIMIT && proof.holds(0)
}

struct Proof<'a> {
    premise: &'a Logic,
    conclusion: &'a Logic,
    /// The atoms whose values are tried, in that order.
    atoms: Vec<&'a str>,
    values: HashMap<&'a str, Results>,
    steps: usize,
}

impl<'a> Proof<'a> {
    fn collect(&mut self, logic: &'a Logic, at: &Pair) {
        match logic {
            Logic::Atom(atom) if self.values.contains_key(atom.as_str()) => {}
            Logic::Atom(atom) => {
                self.atoms.push(atom);
                self.values.insert(atom, known(atom, at));
            }
            Logic::Not(operand) => self.collect(operand, at),
            Logic::Any(parts) | Logic::All(parts) => parts.iter().for_each(|part| self.collect(part, at)),
            Logic::Choice(parts) => parts.iter().for_each(|part| self.collect(part, at)),
        }
    }

    /// Whether the conclusion follows for all values of the atoms from `next` on.
    fn holds(&mut self, next: usize) -> bool {
        self.steps += 1;
        if self.results(self.conclusion) == TRUE || self.results(self.premise) & TRUE == 0 {
            return true;
        }
        let Some(&atom) = self.atoms.get(next).filter(|_| self.steps < STEP_LIMIT) else { return false };
        let possible = self.values[atom];
        let holds = [TRUE, FALSE, ERROR].into_iter().filter(|value| possible & value != 0).all(|value| {
            self.values.insert(atom, value);
            self.holds(next + 1)
        });
        self.values.insert(atom, possible);
        holds
    }

    fn results(&self, logic: &Logic) -> Results {
        let when = |condition: bool, results: Results| if condition { results } else { 0 };
        // In CEL one operand that decides the result hides the errors of the others, on either side.
        let join = |parts: &[Logic], deciding: Results, neutral: Results| {
            parts.iter().map(|part| self.results(part)).fold(neutral, |a, b| {
                let can_fail = |a: Results, b: Results| a & ERROR != 0 && b & !deciding != 0;
                ((a | b) & deciding) | (a & b & neutral) | when(can_fail(a, b) || can_fail(b, a), ERROR)
            })
        };
        match logic {
            Logic::Atom(atom) => self.values[atom.as_str()],
            Logic::Not(operand) => {
                let results = self.results(operand);
                when(results & TRUE != 0, FALSE) | when(results & FALSE != 0, TRUE) | (results & ERROR)
            }
            Logic::Any(parts) => join(parts, TRUE, FALSE),
            Logic::All(parts) => join(parts, FALSE, TRUE),
            Logic::Choice(parts) => {
                let [condition, yes, no] = parts.each_ref().map(|part| self.results(part));
                when(condition & TRUE != 0, yes) | when(condition & FALSE != 0, no) | (condition & ERROR)
            }
        }
    }
}

/// What the schemas say about an atom's result for an old object.
fn known(atom: &str, at: &Pair) -> Results {
    let (old, new) = at.here;
    let tested = atom.strip_prefix("has(self.").and_then(|rest| rest.strip_suffix(')'));
    match (atom, tested.and_then(|identifier| field_for(new.schema, identifier))) {
        ("true", _) => TRUE,
        ("false", _) => FALSE,
        (_, Some((name, field))) if old.member(name).is_none() && field.default.is_none() => FALSE,
        (_, Some((name, _)))
            if old.schema.requires(name) && old.member(name).is_some_and(|field| !field.nullable) =>
        {
            TRUE
        }
        (_, Some(_)) => TRUE | FALSE,
        _ => TRUE | FALSE | ERROR,
    }
}
