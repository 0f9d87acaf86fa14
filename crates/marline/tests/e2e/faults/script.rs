//! What happens in a round. It follows from the round's name alone, so a name replays it. No I/O.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use fastrand::Rng;

use self::{Edit::*, Fault::*};
use super::{regressions, scenario::Scenario};

/// Something that a user does. Each makes sense in any state, if only by changing nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    /// Applies the objects, once those that had their names have gone.
    Create,
    Rotate,
    /// Gives the Secret another value, and at once the former again.
    Flip,
    /// Deletes the Secret, and creates it with a new value.
    ReplaceSecret,
    /// Changes the spec.
    Revise,
    /// Gives the spec a mistake.
    Break,
    Mend,
    Delete,
    DeleteNamespace,
}

/// What happens to the request that a trap has caught.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LostReply,
    /// Somebody else writes the object first.
    Conflict,
    Throttled,
    ServerError,
    ServerErrorAfter,
    FailedRead,
    /// Its connection closes, and it arrives once all has settled without it.
    LateWrite,
    NamespaceDeleted,
    // The rest are outages: they strike every schedule.
    StaleSecrets,
    StaleObjects,
    ExpiredWatch,
    /// The objects are deleted and created again while every watch is behind.
    SameName,
    /// PostgreSQL has committed a change, and the provider is killed before it hears so.
    ProviderKilled,
    /// The same, and the operator is killed.
    CrashMidChange,
    CrashBefore,
    CrashAfter,
    ApiServerRestart,
    SilentWatch,
    /// The leader cannot renew the Lease.
    LeaseCut,
    /// The leader is stopped for longer than the Lease lasts.
    LeaderPaused,
}

const REQUEST_FAULTS: [Fault; 7] =
    [LostReply, Conflict, Throttled, ServerError, ServerErrorAfter, FailedRead, LateWrite];
/// The outages that the operator's process outlives without a long wait.
const MILD: [Fault; 5] = [StaleSecrets, StaleObjects, ExpiredWatch, SameName, ProviderKilled];
const CRASHES: [Fault; 3] = [CrashBefore, CrashAfter, CrashMidChange];
/// Those that end only when a timer runs out, or a server has started.
const SLOW: [Fault; 4] = [SilentWatch, LeaseCut, LeaderPaused, ApiServerRestart];

const LIFE: [Edit; 6] = [Create, Rotate, Revise, Break, Mend, Delete];

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub edits: Vec<Edit>,
    /// With how many of the schedule's requests are let through before it strikes.
    pub fault: Option<(Fault, usize)>,
    /// Edits made while the fault lasts, or afterwards if it never strikes.
    pub meanwhile: Vec<Edit>,
}

#[derive(Debug)]
pub struct Schedule {
    pub scenario: Scenario,
    /// The last deletes everything. In a round, all outages of one step are the same.
    pub steps: Vec<Step>,
}

pub struct Round {
    pub name: String,
    pub schedules: Vec<Schedule>,
    /// The seed of faults in the requests that are of no schedule, such as lists and a rule's status.
    pub noise: Option<u64>,
}

/// How many requests one step took.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub reads: usize,
    pub writes: usize,
}

/// The counts of each step of each scenario in the round `clean`.
pub type Counts = HashMap<Scenario, Vec<Count>>;

impl Fault {
    pub fn is_outage(self) -> bool {
        !REQUEST_FAULTS.contains(&self) && self != NamespaceDeleted
    }

    pub fn strikes_a_commit(self) -> bool {
        matches!(self, ProviderKilled | CrashMidChange)
    }
}

impl Round {
    /// The names of the rounds of the matrix, the slowest first.
    pub fn matrix() -> Vec<String> {
        faults().map(|fault| format!("matrix:{fault:?}")).collect()
    }

    /// `clean`, `regressions`, `matrix:FAULT`, or one of `random:SEED`, `quick:SEED` and `churn:SEED`.
    pub fn named(name: &str, counts: &Counts) -> Result<Self> {
        let random = |seed: &str, size, outages: &[&[Fault]]| {
            let seed = seed.parse().with_context(|| format!("{name}: the seed is no number"))?;
            anyhow::Ok((random(seed, size, outages.concat()), Some(seed)))
        };
        let (schedules, noise) = match name.split_once(':').unwrap_or((name, "")) {
            ("clean", "") => (Scenario::ALL.map(|scenario| life(scenario, None)).into(), None),
            ("regressions", "") => (regressions::schedules(), None),
            ("matrix", fault) => {
                let fault = faults().find(|known| format!("{known:?}") == fault);
                let fault =
                    fault.with_context(|| format!("{name} is none of {}", Self::matrix().join(", ")))?;
                (Scenario::ALL.iter().flat_map(|it| matrix(fault, *it, &counts[it])).collect(), None)
            }
            ("random", seed) => random(seed, 47, &[&MILD, &MILD, &CRASHES, &CRASHES, &SLOW])?,
            ("quick", seed) => random(seed, 20, &[&MILD[..4], &CRASHES[..2]])?,
            ("churn", seed) => random(seed, 11, &[&MILD])?,
            _ => bail!("there is no round {name}"),
        };
        Ok(Self { name: name.to_owned(), schedules, noise })
    }
}

fn faults() -> impl Iterator<Item = Fault> {
    [&SLOW[..], &[NamespaceDeleted], &CRASHES, &MILD, &REQUEST_FAULTS].concat().into_iter()
}

/// Each edit of a life in turn, each with `fault`.
fn life(scenario: Scenario, fault: Option<(Fault, usize)>) -> Schedule {
    Schedule { scenario, steps: LIFE.map(|edit| Step { edits: vec![edit], fault, meanwhile: vec![] }).into() }
}

/// A schedule for each request of `scenario` that `fault` can strike.
fn matrix(fault: Fault, scenario: Scenario, counts: &[Count]) -> Vec<Schedule> {
    let requests = |count: &Count| if fault == FailedRead { count.reads } else { count.writes };
    let points = match scenario {
        _ if fault.strikes_a_commit() => scenario.has_role().into(),
        // Providers install their CRDs one at a time, so each would need an outage to itself.
        Scenario::Provider if fault.is_outage() && !CRASHES.contains(&fault) => 1,
        _ => counts.iter().map(requests).max().unwrap_or_default(),
    };
    let step = |edit, n, meanwhile: &[Edit]| Step {
        edits: vec![edit],
        fault: Some((fault, n)),
        meanwhile: meanwhile.to_vec(),
    };
    let scripts: Vec<Vec<Step>> = match fault {
        NamespaceDeleted if !scenario.is_namespaced() => Vec::new(),
        NamespaceDeleted => {
            let create = Step { edits: vec![Create], ..Step::default() };
            let early = (0..counts[0].writes).map(|n| vec![step(Create, n, &[DeleteNamespace])]);
            let late =
                (0..counts[1].writes).map(|n| vec![create.clone(), step(Rotate, n, &[DeleteNamespace])]);
            early.chain(late).collect()
        }
        SameName => Vec::from_iter((0..points).map(|n| {
            let again = [Create, Rotate, Revise].map(|edit| step(edit, n, &[Delete, Create]));
            again.into_iter().chain([step(Delete, n, &[])]).collect()
        })),
        // A watch that misses nothing but the echo of the operator's own writes would prove little.
        StaleSecrets | StaleObjects | ExpiredWatch | SilentWatch => Vec::from_iter((0..points).map(|n| {
            [(Create, Rotate), (Rotate, Flip), (Break, Mend), (Revise, ReplaceSecret), (Rotate, Delete)]
                .map(|(edit, unseen)| step(edit, n, &[unseen]))
                .into()
        })),
        _ => (0..points).map(|n| life(scenario, Some((fault, n))).steps).collect(),
    };
    // Kong has room for one, so each fault strikes another of its writes.
    let (skipped, kept) =
        if scenario == Scenario::Kong { (fault as usize % points.max(1), 1) } else { (0, usize::MAX) };
    scripts.into_iter().skip(skipped).take(kept).map(|steps| Schedule { scenario, steps }).collect()
}

fn random(seed: u64, size: usize, mut outages: Vec<Fault>) -> Vec<Schedule> {
    const EDITS: [Edit; 14] = [
        Create,
        Create,
        Rotate,
        Rotate,
        Rotate,
        Rotate,
        Flip,
        ReplaceSecret,
        Revise,
        Revise,
        Break,
        Mend,
        Mend,
        Delete,
    ];
    let rng = &mut Rng::with_seed(seed);
    rng.shuffle(&mut outages);
    let outages: [Fault; 6] = std::array::from_fn(|step| outages[step % outages.len()]);
    // One Provider is enough, since its CRDs cost more than all the rest.
    let others = Scenario::ALL.into_iter().filter(|scenario| scenario.is_namespaced()).cycle();
    let schedule = |scenario: Scenario| {
        let mut steps = outages.map(|outage| {
            let fault = if rng.bool() { outage } else { REQUEST_FAULTS[rng.usize(..REQUEST_FAULTS.len())] };
            let n = if fault.strikes_a_commit() { 0 } else { rng.usize(..scenario.usual_writes()) };
            let [edits, meanwhile] = [rng.usize(1..3), rng.usize(..3)]
                .map(|count| (0..count).map(|_| EDITS[rng.usize(..EDITS.len())]).collect());
            Step { edits, fault: Some((fault, n)), meanwhile }
        });
        let [first, .., last] = &mut steps;
        first.edits.insert(0, Create);
        last.meanwhile.push(if scenario.is_namespaced() && rng.u8(..8) == 0 {
            DeleteNamespace
        } else {
            Delete
        });
        if rng.bool() {
            last.edits.push(Delete);
        }
        Schedule { scenario, steps: steps.into() }
    };
    [Scenario::Provider, Scenario::Kong].into_iter().chain(others).take(size).map(schedule).collect()
}
