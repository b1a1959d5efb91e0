//! Gathers the merges that one process asks for at once, so that they are tested together.
//!
//! There is no task behind it. Whichever caller has the turn merges for all who wait, and if that
//! caller is dropped, the others ask again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::queue::Request;
use super::{Merge, MergeOptions, Work, Worktrees};
use crate::types::error::Error;

/// A checkout, and the branch that it must be on.
type Target = (PathBuf, Option<String>);
type Reply = oneshot::Sender<Result<Merge, Error>>;

#[derive(Default)]
pub struct Lines(Mutex<HashMap<Target, Arc<Line>>>);

#[derive(Default)]
struct Line {
    waiting: Mutex<Vec<(Request, Reply)>>,
    turn: tokio::sync::Mutex<()>,
}

impl Worktrees {
    /// Merges `branch` along with whatever else waits. One that is merged already gives the result
    /// that it gave then.
    pub(crate) async fn merge_in_turn(
        &self,
        branch: &str,
        into: &Path,
        options: &MergeOptions,
    ) -> Result<Merge, Error> {
        let key = (into.to_owned(), options.onto.clone());
        let line = self.lines.0.lock().entry(key).or_default().clone();
        let request = Request {
            work: Work::Branch(branch.into()),
            edits: options.edits.clone(),
            may_be_gone: true,
        };
        loop {
            let (sender, mut receiver) = oneshot::channel();
            line.waiting.lock().push((request.clone(), sender));
            let result = tokio::select! {
                biased;
                result = &mut receiver => result,
                _turn = line.turn.lock() => {
                    self.serve(&line, into, options).await;
                    receiver.await
                }
            };
            if let Ok(result) = result {
                return result;
            }
        }
    }

    async fn serve(&self, line: &Line, into: &Path, options: &MergeOptions) {
        // Calls that were made together get to join.
        tokio::task::yield_now().await;
        let mut waiting = std::mem::take(&mut *line.waiting.lock());
        waiting.retain(|(_, sender)| !sender.is_closed());
        let (requests, senders): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        let results = self.merge_requests(&requests, into, options).await;
        for (sender, result) in senders.into_iter().zip(results) {
            let _ = sender.send(result);
        }
    }
}
