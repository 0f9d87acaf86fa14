use super::{Priority::*, turns::RETRY_PACE, *};

const WIDE: Limits = Limits { lane: 100, total: 100 };

/// A queue of objects named like `a1`, whose lane is the first letter.
fn queue(woken: &[(&str, Priority)]) -> Queue {
    let mut queue = Queue { is_worked: true, ..Queue::default() };
    for (name, priority) in woken {
        queue.admit(&id(name), name[..1].into());
        queue.wake(&id(name), *priority);
    }
    queue
}

fn id(name: &str) -> Id {
    Id::secret("", name)
}

fn drain(queue: &mut Queue, limits: Limits, now: Instant) -> Vec<String> {
    std::iter::from_fn(|| queue.pop(limits, now)).map(|(id, _)| id.name.to_string()).collect()
}

#[test]
fn changes_go_first_lanes_take_turns_and_nothing_runs_twice() {
    let woken =
        [("c1", Routine), ("a3", Routine), ("a1", Urgent), ("a2", Urgent), ("b1", Urgent), ("a3", Urgent)];
    assert_eq!(drain(&mut queue(&woken), WIDE, Instant::now()), ["a1", "b1", "a2", "a3", "c1"]);
}

#[test]
fn a_full_lane_holds_up_only_itself() {
    let (mut queue, limits) =
        (queue(&[("a1", Urgent), ("a2", Urgent), ("b1", Routine)]), Limits { lane: 1, ..WIDE });
    assert_eq!(drain(&mut queue, limits, Instant::now()), ["a1", "b1"]);
    queue.vacate(&("a".into(), "".into()));
    assert_eq!(drain(&mut queue, limits, Instant::now()), ["a2"]);
}

#[test]
fn a_change_during_a_turn_gives_one_more_and_followers_come_after() {
    let (mut queue, now) = (queue(&[("a1", Urgent), ("a2", Urgent)]), Instant::now());
    drain(&mut queue, WIDE, now);
    assert!(queue.follow(&id("a2"), &id("a1")));
    queue.finish(&id("a2"), &Err(Failure::Yielded), now);
    (0..2).for_each(|_| queue.wake(&id("a1"), Urgent));
    assert!(drain(&mut queue, WIDE, now).is_empty());
    queue.finish(&id("a1"), &Ok(None), now);
    assert_eq!(drain(&mut queue, WIDE, now), ["a1", "a2"]);
}

#[test]
fn retries_slow_down_to_a_limit_and_a_success_ends_them() {
    let (mut queue, mut now) = (queue(&[("a1", Urgent)]), Instant::now());
    let mut waits = Vec::new();
    for _ in 0..30 {
        assert_eq!(drain(&mut queue, WIDE, now), ["a1"]);
        queue.finish(&id("a1"), &Err(Failure::Stale), now);
        assert!(drain(&mut queue, WIDE, now).is_empty());
        waits.push(queue.next_due(now).unwrap() - now);
        now = queue.next_due(now).unwrap();
    }
    assert!(waits[..10].is_sorted() && (RETRY_LIMIT / 2..=RETRY_LIMIT).contains(&waits[29]));
    queue.wake(&id("a1"), Urgent);
    drain(&mut queue, WIDE, now - waits[29]);
    queue.finish(&id("a1"), &Ok(None), now);
    assert_eq!(queue.next_due(now), None);
}

#[test]
fn a_namespace_that_fills_a_shared_lane_leaves_room_for_another() {
    let (mut queue, limits) = (queue(&[("a1", Urgent), ("a2", Urgent)]), Limits { lane: 1, ..WIDE });
    assert_eq!(drain(&mut queue, limits, Instant::now()), ["a1"]);
    for (namespace, name) in [("x", "x1"), ("x", "x2"), ("y", "y1")] {
        queue.admit(&Id::secret(namespace, name), "a".into());
        queue.wake(&Id::secret(namespace, name), Urgent);
    }
    assert_eq!(drain(&mut queue, limits, Instant::now()), ["x1"]);
    queue.vacate(&("a".into(), "x".into()));
    assert_eq!(drain(&mut queue, limits, Instant::now()), ["y1"]);
}

#[test]
fn retries_that_keep_failing_are_paced_until_one_succeeds() {
    let names = ["a1", "a2", "a3", "a4", "a5", "b1"];
    let (mut queue, mut now) = (queue(&names.map(|name| (name, Urgent))), Instant::now());
    let failed = Err(Failure::Transient(Reason::ReconcileError.because("")));
    for _ in 0..2 {
        let started = drain(&mut queue, WIDE, now);
        assert_eq!(started.len(), 6);
        started.iter().for_each(|name| queue.finish(&id(name), &failed, now));
        now += RETRY_LIMIT;
    }
    assert_eq!(drain(&mut queue, WIDE, now).len(), 2);
    assert_eq!(queue.next_due(now), Some(now + RETRY_PACE));
    let [next] = &drain(&mut queue, WIDE, now + RETRY_PACE)[..] else { panic!() };
    queue.finish(&id(next), &Ok(None), now + RETRY_PACE);
    assert_eq!(drain(&mut queue, WIDE, now + RETRY_PACE).len(), 3);
}

#[test]
fn what_a_former_leader_has_dealt_with_does_not_go_first() {
    let (mut queue, then) = (Queue::default(), Instant::now());
    for name in ["a1", "a2", "a3", "a4"] {
        queue.admit(&id(name), "a".into());
        queue.wake(&id(name), Urgent);
        queue.note_change(&id(name), then);
    }
    let now = then + RECENT * 2;
    queue.note_change(&id("a4"), now);
    queue.discard(&id("a2"));
    assert!(queue.load(now).is_none());
    queue.open(now, |unsettled| *unsettled == id("a3"));
    assert_eq!(queue.load(now).unwrap().oldest_change, Duration::ZERO);
    assert_eq!(drain(&mut queue, WIDE, now), ["a3", "a4", "a1"]);
}
