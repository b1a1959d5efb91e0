//! Spreading blocking work over threads.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Reads many files on all cores. The results are in the order of `items`.
pub fn map_in_parallel<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    const WORTH_A_THREAD: usize = 32;
    if items.len() < 2 * WORTH_A_THREAD {
        return items.iter().map(map).collect();
    }
    // Items differ in size, so a thread takes the next one whenever it is free.
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, map(items.get(index)?)))
    };
    let work = || std::iter::from_fn(take).collect::<Vec<_>>();
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads = CORES.min(items.len() / WORTH_A_THREAD);
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let shares = workers.into_iter().map(|worker| worker.join());
        shares.flat_map(|share| share.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    results.sort_by_cached_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_the_items() {
        for count in [0, 63, 64, 1000] {
            let items: Vec<usize> = (0..count).collect();
            let slowly = |item: &usize| {
                std::thread::yield_now();
                *item
            };
            assert_eq!(super::map_in_parallel(&items, slowly), items);
        }
    }
}
