//! A store in memory, which a crash cuts off at any commit since the last flush.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::store::{Log, Selection, Visitor};
use crate::types::error::Error;
use crate::types::event::Event;

#[derive(Clone, Default)]
pub struct MemoryLog(Arc<Mutex<Disk>>);

#[derive(Default)]
struct Disk {
    /// Each event's agent and JSON.
    rows: Vec<(String, String)>,
    blobs: HashMap<String, Vec<u8>>,
    /// The numbers of rows at which a commit could have ended since the last flush.
    commits: Vec<usize>,
    holds: usize,
    is_frozen: bool,
}

impl MemoryLog {
    pub fn events(&self) -> Vec<Event> {
        self.0.lock().rows.iter().map(read).collect()
    }

    /// What the next process finds. This one can no longer write to it.
    pub fn after_crash(&self, random: &mut fastrand::Rng) -> Self {
        let disk = self.0.lock();
        let kept = random.choice(&disk.commits).map_or(0, |rows| *rows);
        let rows = disk.rows[..kept].to_vec();
        let found =
            Disk { rows, blobs: disk.blobs.clone(), commits: vec![kept], ..Disk::default() };
        Self(Arc::new(Mutex::new(found)))
    }
}

fn read((agent, json): &(String, String)) -> Event {
    Event { agent: agent.clone(), kind: serde_json::from_str(json).unwrap() }
}

impl Disk {
    fn may_commit(&mut self) {
        if self.holds == 0 {
            self.commits.push(self.rows.len());
        }
    }
}

#[async_trait::async_trait]
impl Log for MemoryLog {
    fn append(&self, event: Event) {
        let mut disk = self.0.lock();
        if !disk.is_frozen {
            disk.rows.push((event.agent, serde_json::to_string(&event.kind).unwrap()));
            disk.may_commit();
        }
    }

    fn keep(&self, hash: String, content: Vec<u8>) {
        self.0.lock().blobs.insert(hash, content);
    }

    fn hold(&self) {
        self.0.lock().holds += 1;
    }

    fn release(&self) {
        let mut disk = self.0.lock();
        disk.holds -= 1;
        disk.may_commit();
    }

    fn freeze(&self) {
        self.0.lock().is_frozen = true;
    }

    async fn flush(&self, _: bool) -> Result<(), Error> {
        // Other agents get a turn, as they do while a real store writes.
        tokio::task::yield_now().await;
        let mut disk = self.0.lock();
        if !disk.is_frozen {
            disk.commits = vec![disk.rows.len()];
        }
        Ok(())
    }

    async fn scan(
        &self,
        after: i64,
        selection: Selection,
        mut visit: Visitor,
    ) -> Result<i64, Error> {
        self.flush(false).await?;
        let disk = self.0.lock();
        let is_selected = |(agent, _): &&(String, String)| match &selection {
            Selection::Agent(wanted) => agent == wanted,
            Selection::All | Selection::Outline(_) => true,
        };
        disk.rows[after as usize..].iter().filter(is_selected).for_each(|row| visit(read(row)));
        Ok(disk.rows.len() as i64)
    }

    async fn blob(&self, hash: String) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.lock().blobs.get(&hash).cloned())
    }
}
