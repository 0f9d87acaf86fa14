//! One write to a Secret, with any graph below it and the turns in any order.

use marline_api::{
    confirmation::{CONFIRMED, CONFIRMS, Confirmation, borrows},
    meta::{Meta, OwnerReference},
    output::STAMP,
    source::Source,
    status::Status,
};
use marline_refs::{ALLOW_NAMESPACES, Kind, Origin, Stamp};
use serde_json::json;

use super::*;
use crate::Limits;

const KINDS: [&str; 3] = ["Template", "Role", "Workload"];

type Outcome = Result<Option<Duration>, Failure>;

#[derive(Default)]
struct World {
    index: Index,
    version: u64,
    /// What each consumer last acted on, and how often it has.
    acted: HashMap<Id, (Stamp, usize)>,
    /// The namespace of the Secret and the consumers with each number, if there are several.
    namespaces: Vec<&'static str>,
}

impl World {
    fn secret(&self, n: usize) -> Id {
        Id::secret(self.namespaces.get(n).unwrap_or(&"n"), &n.to_string())
    }

    /// Adds the consumer `n` of `kind`. A template writes the Secret `n`.
    fn add(&mut self, kind: &str, n: usize, reads: impl IntoIterator<Item = usize>) -> Id {
        let id = Kind::new("", kind).id(&self.secret(n).namespace, &n.to_string());
        let mut edges: Vec<_> = reads.into_iter().map(|n| Access::Reads.to(self.secret(n))).collect();
        edges.extend((kind == "Template").then(|| Access::Writes.to(self.secret(n))));
        self.index.set_edges(&id, Origin::Declared, edges);
        let queue = self.index.queues.entry(id.kind.clone()).or_default();
        queue.is_worked = true;
        queue.admit(&id, "".into());
        id
    }

    fn write(&mut self, id: &Id, value: Vec<u8>, mut meta: Meta) {
        meta.annotations.insert(ALLOW_NAMESPACES.into(), "*".into());
        self.version += 1;
        self.index.changed(id, self.version, Some(Source::new(meta, "Opaque", [("k".into(), value)].into())));
    }

    fn inputs(&self, id: &Id) -> (Stamp, Vec<u8>) {
        let (mut stamp, mut value) = (Stamp::default(), Vec::new());
        for source in self.index.targets(id, Access::Reads) {
            let content = self.index.source(source).flatten().and_then(|source| source.content());
            stamp.record_input(&Input::new(source, "k"), content);
            value.extend(&content.unwrap().1["k"]);
        }
        (stamp, value)
    }

    fn act(&mut self, id: &Id) {
        let (stamp, value) = self.inputs(id);
        if &*id.kind.name == "Template" {
            let owner =
                OwnerReference { kind: "Template".into(), name: id.name.to_string(), ..Default::default() };
            let annotations = [(STAMP.into(), json!(stamp).to_string())].into_iter().collect();
            self.write(
                &Id::secret(&id.namespace, &id.name),
                value,
                Meta { annotations, owner_references: vec![owner], ..Meta::default() },
            );
        } else if &*id.kind.name == "Role" {
            let mut status = Status::default();
            status.set(CONFIRMS, Vec::from_iter(stamp.inputs()));
            status.set(CONFIRMED, &stamp);
            self.index.set_confirmation(id, Confirmation::of(&Meta::default(), &status));
        }
        let acted = self.acted.entry(id.clone()).or_default();
        *acted = (stamp, acted.1 + 1);
    }

    /// The first half of a turn. The second, in which a status would be written, takes time too.
    fn begin(&mut self, id: &Id) -> Outcome {
        let writers = self.index.writers_above(id);
        let queue = self.index.queues.get_mut(&id.kind).unwrap();
        if writers.iter().any(|writer| queue.follow(id, writer)) {
            return Err(Failure::Yielded);
        }
        let changed = self.inputs(id).0.changed_since(&self.acted[id].0);
        if !changed.is_empty() {
            let awaited = match &*id.kind.name {
                "Role" if borrows(id, &changed[0].source) => self.index.awaited_owner(id, &changed),
                "Role" => Ok(None),
                _ => self.index.awaited(id, &changed),
            };
            let Ok(awaited) = awaited else { panic!("all sources are known") };
            match awaited {
                Some(awaited) => return Err(self.index.hold_back(id, &changed, awaited)),
                None => self.act(id),
            }
        }
        Ok(None)
    }

    /// Runs until nothing is left to do, but for the turns of `stuck`, which stay under way.
    fn run(
        &mut self,
        turns: &mut Vec<(Id, Option<Outcome>)>,
        stuck: Option<&Id>,
        random: &mut fastrand::Rng,
    ) {
        let (limits, now) = (Limits { lane: 100, total: 100 }, Instant::now());
        for _ in 0..10_000 {
            for kind in KINDS {
                let queue = self.index.queues.get_mut(&Kind::new("", kind)).unwrap();
                turns.extend(std::iter::from_fn(|| queue.pop(limits, now)).map(|(id, _)| (id, None)));
            }
            let ready = Vec::from_iter((0..turns.len()).filter(|n| Some(&turns[*n].0) != stuck));
            match random.choice(ready).map(|n| turns.remove(n)) {
                Some((id, None)) => turns.push((id.clone(), Some(self.begin(&id)))),
                Some((id, Some(outcome))) => {
                    self.index.end_turn(&id);
                    self.index.queues.get_mut(&id.kind).unwrap().finish(&id, &outcome, now);
                }
                None => return,
            }
        }
        panic!("it does not come to rest");
    }
}

#[test]
fn each_consumer_acts_once_and_no_workload_before_a_confirmer_of_its_values() {
    for seed in 0..2000 {
        let (mut world, mut random) = (World::default(), fastrand::Rng::with_seed(seed));
        let secrets = random.usize(2..9);
        let mut some =
            |below: usize| BTreeSet::from_iter((0..random.usize(1..4)).map(|_| random.usize(..below)));
        let mut all: Vec<Id> = (1..secrets).map(|n| world.add("Template", n, some(n))).collect();
        all.extend(some(secrets).into_iter().map(|n| world.add("Role", n, [n])));
        let role = all.last().unwrap().clone();
        let direct = world.add("Workload", 0, some(secrets).into_iter().chain([0]).collect::<BTreeSet<_>>());
        all.extend([direct.clone(), world.add("Workload", 1, some(secrets))]);
        world.write(&world.secret(0), b"old".into(), Meta::default());
        all.iter().for_each(|id| world.act(id));

        let mut turns = Vec::new();
        world.write(&world.secret(0), b"new".into(), Meta::default());
        world.run(&mut turns, Some(&role), &mut random);
        assert_eq!(world.acted[&direct].1, 1, "seed {seed}: it overtook {role}");
        world.run(&mut turns, None, &mut random);
        for id in &all {
            assert!(
                world.acted[id] == (world.inputs(id).0, 2),
                "seed {seed}: {id} acted {} times",
                world.acted[id].1 - 1
            );
        }
        assert!(world.index.order.holds.is_empty() && world.index.order.waiters.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_borrower_holds_back_its_own_namespace_alone_and_nobody_for_ever() {
    for seed in 0..500 {
        let (mut world, mut random) = (World::default(), fastrand::Rng::with_seed(seed));
        // The Secret 0 is the owner's, as are the first templates. The others borrow from those and each other.
        let (owned, secrets) = (random.usize(1..4), random.usize(4..9));
        world.namespaces = vec!["owner"; owned];
        world.namespaces.extend((owned..secrets).map(|_| ["a", "b"][random.usize(..2)]));
        let does_owner_borrow = random.bool();
        if does_owner_borrow {
            random.shuffle(&mut world.namespaces[1..]);
        }
        world.namespaces.extend(["a", "b", "owner", "c"]);
        let mut some =
            |below: usize| BTreeSet::from_iter((0..random.usize(1..4)).map(|_| random.usize(..below)));
        let mut all: Vec<Id> = (1..secrets).map(|n| world.add("Template", n, some(n))).collect();
        let reads = [random.usize(..secrets), random.usize(..secrets), random.usize(..owned)];
        let roles = [0, 1, 2].map(|n| world.add("Role", secrets + n, [reads[n]]));
        let workloads = [0, 1, 2, 3].map(|n| world.add("Workload", secrets + n, [0]));
        all.extend(roles.iter().chain(&workloads).cloned());
        let [neighbour, _, owner, stranger] = &workloads;
        world.write(&world.secret(0), b"old".into(), Meta::default());
        all.iter().for_each(|id| world.act(id));

        let mut turns = Vec::new();
        world.write(&world.secret(0), b"new".into(), Meta::default());
        world.run(&mut turns, Some(&roles[0]), &mut random);
        assert_eq!(world.acted[neighbour].1, 1, "seed {seed}: it overtook {}", roles[0]);
        assert!(does_owner_borrow || [owner, stranger].map(|id| world.acted[id].1) == [2, 2], "seed {seed}");
        world.run(&mut turns, None, &mut random);
        for id in &all {
            assert!(world.acted[id].0 == world.inputs(id).0, "seed {seed}: {id} is left behind");
        }
    }
}
