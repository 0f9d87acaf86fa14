//! Spreads work over the cores.

use std::{iter, sync::Mutex, thread};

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
    let mut results = Vec::from_iter(iter::repeat_with(|| None).take(items.len()));
    let left = Mutex::new(items.zip(&mut results));
    let next = || left.lock().ok()?.next();
    let share = || iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item)));
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(share);
        }
        share();
    });
    drop(left);
    results.into_iter().map(|result| result.expect("every item has had its turn")).collect()
}
