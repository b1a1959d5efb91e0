//! Spreading blocking work over threads.

/// Reads many files on all cores.
pub fn map_in_parallel<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    const WORTH_A_THREAD: usize = 32;
    if items.len() < 2 * WORTH_A_THREAD {
        return items.iter().map(map).collect();
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(WORTH_A_THREAD));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&map).collect::<Vec<_>>()))
            .collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
