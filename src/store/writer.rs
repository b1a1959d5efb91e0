//! One thread writes a conversation, so that the steps of many agents share a commit.

use std::sync::mpsc;
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use super::{ConversationInfo, Database, Log, Selection, Visitor};
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::util::secrets::Secrets;

enum Job {
    Event(Event),
    Blob(String, Vec<u8>),
    Hold,
    Release,
    /// Runs once everything before it is committed and, if the flag is set, on the disk.
    After(bool, Reader),
    Freeze,
    Close,
}

type Reader = Box<dyn FnOnce(Result<&Database, Error>) + Send>;

/// A handle on the thread. Dropping it commits what is left and closes the store.
pub struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: Option<JoinHandle<()>>,
    conversation: String,
}

impl Writer {
    /// Starts writing the conversation `id`, which is added to the store with its first event.
    pub fn start(
        database: Database,
        id: String,
        folder: String,
        secrets: Secrets,
    ) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel();
        let conversation = id.clone();
        let info = ConversationInfo { id, folder, title: String::new(), updated_ms: 0 };
        let thread = Thread { database, info, secrets, frozen: false, failure: None };
        let thread =
            std::thread::Builder::new().name("store".into()).spawn(move || thread.serve(&queue));
        Ok(Self { jobs, thread: Some(thread.map_err(Error::failed)?), conversation })
    }

    fn send(&self, job: Job) {
        // If the thread is gone, the next flush says so.
        let _ = self.jobs.send(job);
    }

    /// Reads the store, with all that was appended in it.
    async fn after<T: Send + 'static>(
        &self,
        sync: bool,
        read: impl FnOnce(&Database) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (done, result) = oneshot::channel();
        self.send(Job::After(sync, Box::new(|database| drop(done.send(database.and_then(read))))));
        result.await.map_err(|_| Error::failed("the store is closed"))?
    }
}

#[async_trait::async_trait]
impl Log for Writer {
    fn append(&self, event: Event) {
        self.send(Job::Event(event));
    }

    fn keep(&self, hash: String, content: Vec<u8>) {
        self.send(Job::Blob(hash, content));
    }

    fn hold(&self) {
        self.send(Job::Hold);
    }

    fn release(&self) {
        self.send(Job::Release);
    }

    fn freeze(&self) {
        self.send(Job::Freeze);
    }

    async fn flush(&self, sync: bool) -> Result<(), Error> {
        self.after(sync, |_| Ok(())).await
    }

    async fn scan(
        &self,
        after: i64,
        selection: Selection,
        mut visit: Visitor,
    ) -> Result<i64, Error> {
        let id = self.conversation.clone();
        self.after(false, move |database| {
            database.scan_after(&id, after, &selection, |event, _| visit(event))
        })
        .await
    }

    async fn blob(&self, hash: String) -> Result<Option<Vec<u8>>, Error> {
        let id = self.conversation.clone();
        self.after(false, move |database| database.blob(&id, &hash)).await
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.send(Job::Close);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Thread {
    database: Database,
    info: ConversationInfo,
    secrets: Secrets,
    frozen: bool,
    /// After one lost commit nothing more is written, so the log never has a gap.
    failure: Option<Error>,
}

impl Thread {
    fn serve(mut self, queue: &mpsc::Receiver<Job>) {
        self.database.warm_up();
        let mut open = true;
        while open {
            let mut rows = Vec::new();
            let mut readers = Vec::new();
            let mut holds = 0;
            let mut sync = false;
            let mut next = queue.recv().ok();
            open = next.is_some();
            while let Some(job) = next {
                match job {
                    Job::Hold => holds += 1,
                    Job::Release => holds -= 1,
                    Job::After(synced, reader) => {
                        sync |= synced;
                        readers.push(reader);
                    }
                    Job::Close => open = false,
                    Job::Freeze => self.frozen = true,
                    row if !self.frozen => rows.push(row),
                    _ => {}
                }
                next = if holds > 0 { queue.recv().ok() } else { queue.try_recv().ok() };
            }
            if self.failure.is_none() && (sync || !rows.is_empty()) {
                self.failure = self.commit(&rows, sync).err();
            }
            for reader in readers {
                reader(self.failure.clone().map_or(Ok(&self.database), Err));
            }
        }
    }

    fn commit(&mut self, jobs: &[Job], sync: bool) -> Result<(), Error> {
        self.info.updated_ms = jiff::Timestamp::now().as_millisecond();
        if self.info.title.is_empty() {
            let title = jobs.iter().find_map(|job| match job {
                Job::Event(Event { kind: EventKind::RunStarted(run), .. }) => Some(&run.prompt),
                _ => None,
            });
            self.info.title =
                crate::util::text::one_line(&self.secrets.mask(title.map_or("", |t| t)), 100);
        }
        if sync {
            self.database.set_synced(true)?;
        }
        self.database.write(&self.info, |rows| {
            jobs.iter().try_for_each(|job| match job {
                Job::Event(event) => {
                    let json = serde_json::to_string(&event.kind)
                        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
                    rows.event(&event.agent, &self.secrets.mask(&json), self.info.updated_ms)
                }
                Job::Blob(hash, content) => rows.blob(hash, &self.secrets.mask_bytes(content)),
                _ => Ok(()),
            })
        })?;
        if sync { self.database.set_synced(false) } else { Ok(()) }
    }
}
