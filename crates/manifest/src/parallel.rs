//! Spreads work over the cores.

use std::{iter, panic, sync::Mutex, thread};

/// Up to this many items, starting threads tends to cost more than it saves.
const FEW: usize = 32;

/// The result of `work` for each item, in order.
pub fn in_parallel<T, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    if items.len() <= FEW {
        return items.map(work).collect();
    }
    let items = Mutex::new(items.enumerate());
    let next = || items.lock().ok()?.next();
    let share = || iter::from_fn(next).map(|(n, item)| (n, work(item))).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let others: Vec<_> = (1..cores).map(|_| scope.spawn(share)).collect();
        let mut results = share();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(n, _)| *n);
    results.into_iter().map(|(_, result)| result).collect()
}
