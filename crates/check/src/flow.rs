//! How values pass from object to object: who writes each Secret, in which order, and in which cycles.

use std::collections::{HashMap, HashSet};

use marline_api::{
    managed,
    meta::OwnerReference,
    output::{self, Owner, Purpose},
    status::{Problem, Reason},
};
use marline_manifest::Mark;
use marline_refs::{Access, Graph, Id, Origin, Stamp, Upstream};

use crate::{
    Finding, World,
    object::{Object, Role},
    reference::Reference,
    source::Target,
};

/// The objects that each object waits for, by position.
pub struct Flow<'a> {
    world: &'a World,
    upstream: Vec<Vec<(&'a Reference, usize)>>,
}

/// Why `writer` would not take over `secret`, which is among the inputs.
pub fn conflict(writer: &Object, id: &Id, secret: &Target) -> Option<Problem> {
    if output::is_maintained_by(&secret.source, &writer.id) {
        return None;
    }
    let purpose =
        if matches!(writer.role, Role::Template(_)) { Purpose::Template } else { Purpose::Connection };
    let output = managed::connection_output(id.clone(), std::iter::empty(), Stamp::default(), purpose);
    output
        .plan(&Owner { id: writer.id.clone(), reference: OwnerReference::default() }, Some(&secret.source))
        .err()
}

impl<'a> Flow<'a> {
    /// `writers` has the position of the object that gives each Secret or resource its values.
    pub fn new(world: &'a World, writers: &HashMap<Id, usize>) -> Self {
        let upstream = |object: &'a Object| {
            let waiting = object.references.iter().filter(|reference| reference.waits);
            let written = waiting.filter_map(|reference| Some((reference, *writers.get(&reference.target)?)));
            written.filter(|(reference, _)| reference.follow(object, world).is_ok()).collect()
        };
        Self { world, upstream: world.objects.iter().map(upstream).collect() }
    }

    /// All positions, each after those that it waits for, and a finding for each cycle.
    pub fn order(&self) -> (Vec<usize>, Vec<Finding>) {
        let count = self.upstream.len();
        let (mut order, mut in_cycles) = (Vec::with_capacity(count), Vec::new());
        let (mut is_seen, mut is_done) = (vec![false; count], vec![false; count]);
        // A chain may be as long as the input, so the stack is explicit.
        let mut stack: Vec<_> = (0..count).rev().map(|n| (n, 0)).collect();
        while let Some((n, step)) = stack.pop() {
            if step == 0 && std::mem::replace(&mut is_seen[n], true) {
                in_cycles.extend((!is_done[n]).then_some(n));
            } else if let Some((_, next)) = self.upstream[n].get(step) {
                stack.extend([(n, step + 1), (*next, 0)]);
            } else {
                is_done[n] = true;
                order.push(n);
            }
        }
        (order, if in_cycles.is_empty() { Vec::new() } else { self.cycles(in_cycles) })
    }

    fn cycles(&self, members: Vec<usize>) -> Vec<Finding> {
        let (objects, mut graph) = (&self.world.objects, Graph::default());
        for (object, upstream) in objects.iter().zip(&self.upstream) {
            let reads = upstream.iter().map(|(reference, _)| Access::Reads.to(reference.target.clone()));
            // A resource gives values itself, as well as through its Secret.
            let gives = object.output.iter().map(|(id, _)| id).chain([&object.id]);
            let gives = gives.filter(|_| !upstream.is_empty()).map(|id| Access::Writes.to(id.clone()));
            graph.set(&object.id, Origin::Declared, reads.chain(gives).collect());
        }
        let mut reported = HashSet::new();
        let report = |n: usize| {
            let object = Some(&objects[n]).filter(|object| !reported.contains(&object.id))?;
            let Upstream::Cycle(path) = graph.upstream(&object.id, |_, _, _| true) else { return None };
            reported.extend(path.iter().cloned());
            let (reference, _) =
                self.upstream[n].iter().find(|(reference, _)| reference.target == path[1])?;
            let step = |step: &[Id]| {
                format!("{} {} {}", step[0], if step[1].is_secret() { "reads" } else { "needs" }, step[1])
            };
            let steps: Vec<_> = path.chunks(2).map(step).collect();
            let problem =
                Reason::Cycle.because(format_args!("these wait for each other: {}", steps.join("; ")));
            Some(object.problem(
                problem.at(&reference.field),
                Mark::Text(reference.text.as_deref().unwrap_or(&path[1].name)),
            ))
        };
        members.into_iter().filter_map(report).collect()
    }
}
