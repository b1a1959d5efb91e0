//! Locks by name, for the tasks of one process. Those who wait get their turns in order.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The permits of one name. A sole holder takes them all.
const SHARES: u32 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Shared,
    Sole,
}

#[derive(Default)]
pub struct Holds(Mutex<HashMap<String, Weak<Semaphore>>>);

/// Lets its names go when it is dropped.
#[derive(Default)]
pub struct Hold(Vec<OwnedSemaphorePermit>);

impl Holds {
    /// Waits for all of `names`. They are taken in one order, so two who wait cannot deadlock.
    pub async fn take(&self, names: impl IntoIterator<Item = String>, access: Access) -> Hold {
        let shares = if access == Access::Sole { SHARES } else { 1 };
        let mut hold = Hold::default();
        for name in BTreeSet::from_iter(names) {
            // It is never closed.
            hold.0.extend(self.lock_of(name).acquire_many_owned(shares).await.ok());
        }
        hold
    }

    fn lock_of(&self, name: String) -> Arc<Semaphore> {
        let mut locks = self.0.lock();
        if let Some(lock) = locks.get(&name).and_then(Weak::upgrade) {
            return lock;
        }
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let lock = Arc::new(Semaphore::new(SHARES as usize));
        locks.insert(name, Arc::downgrade(&lock));
        lock
    }
}
