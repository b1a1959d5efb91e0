//! Where an agent works: in its parent's checkout, a worktree of its own, or another agent's.

use std::path::{Path, PathBuf};
use std::pin::pin;

use futures::FutureExt;

use super::spawn::Supervisor;
use super::worktrees::{gone, owner_of, revisit};
use crate::sandbox::{self, Level};
use crate::session::{Bounds, Slot};
use crate::types::error::Error;
use crate::types::event::{Activity, EventKind, MAIN};
use crate::types::receipt::WorktreeRef;
use crate::worktree::{Access, Hold, NewWorktree, Worktree};

impl Supervisor {
    /// Waits until it may be in its worktree, if it has one. It holds no slot meanwhile, since those
    /// who are in there may need it.
    pub(super) async fn enter_worktree(&self, slot: &Slot) -> Hold {
        let session = &self.plan.run.session;
        let start = self.handle.start();
        if !start.worktree {
            return Hold::default();
        }
        let host = start.host.as_ref().and_then(|id| session.agents.get(id));
        let only_reads = host.is_some() && self.inherited_bounds().read_only;
        let access = if only_reads { Access::Shared } else { Access::Sole };
        let mut entering = pin!(async {
            if let Some(host) = &host {
                host.ended().await;
            }
            let owner = host.as_ref().unwrap_or(&self.handle).full_id();
            session.services.worktrees.enter(&owner, access).await
        });
        if let Some(hold) = (&mut entering).now_or_never() {
            return hold;
        }
        slot.release();
        self.handle.activity(Activity::Queued);
        let hold = entering.await;
        slot.take(&self.handle).await;
        hold
    }

    fn inherited_bounds(&self) -> Bounds {
        let plan = &self.plan;
        let root = &plan.run.session.services.places.root;
        match &plan.parent {
            Some(parent) => parent.bounds.narrowed(&plan.definition),
            None => Bounds::of_project(root).narrowed(&plan.definition),
        }
    }

    /// Its bounds and the folder that it starts in, in a worktree if it asks for one.
    pub(super) async fn place(&self, has_prompt: bool) -> Result<(Bounds, PathBuf), Error> {
        let Self { plan, handle, .. } = self;
        let places = &plan.run.session.services.places;
        let mut bounds = self.inherited_bounds();
        let cwd = plan.parent.as_ref().map_or(&places.cwd, |parent| &parent.folder);
        let own = plan.definition.folder.as_ref().and_then(|it| it.strip_prefix(&places.root).ok());
        let inside = own.or(cwd.strip_prefix(&bounds.checkout).ok());
        if handle.start().worktree {
            let (worktree, is_new) = self.worktree(&bounds).await?;
            let path = worktree.path.display().to_string();
            if is_new && has_prompt {
                handle.tell(format!("You now work in a new git worktree, {path}. Use it in place of any folder named before."));
            }
            let branch = worktree.branch.clone();
            handle.emit(EventKind::WorktreeOpened(WorktreeRef { path, branch }));
            bounds = bounds.in_worktree(worktree);
        }
        let folder = inside.map(|it| bounds.checkout.join(it).components().collect::<PathBuf>());
        let folder = folder.filter(|folder| folder.is_dir()).unwrap_or(bounds.checkout.clone());
        Ok((bounds, folder))
    }

    /// Its worktree, and whether that is new.
    async fn worktree(&self, bounds: &Bounds) -> Result<(Worktree, bool), Error> {
        let session = &self.plan.run.session;
        let worktrees = &session.services.worktrees;
        // A crash may have come after its worktree was made and before that was stored.
        if !self.is_fresh
            && let Some(worktree) = worktrees.reopen(&self.handle.full_id()).await?
        {
            return Ok((worktree, false));
        }
        let Some(host) = self.handle.start().host.clone() else {
            return Ok((self.new_worktree(&bounds.checkout).await?, true));
        };
        let host = owner_of(session, &host)?;
        let (path, base) = worktrees.left_by(&host.full_id()).await?.ok_or_else(|| gone(&host))?;
        if self.is_fresh {
            self.handle.tell(format!(
                "These files hold the work of another agent, whose task was: {}. `git diff {base:.12}` shows it.",
                host.start().description
            ));
        }
        if bounds.read_only {
            // A copy, so that several can look at once.
            return Ok((self.new_worktree(&path).await?, true));
        }
        Ok((revisit(session, &host).await?, false))
    }

    async fn new_worktree(&self, from: &Path) -> Result<Worktree, Error> {
        let session = &self.plan.run.session;
        let services = &session.services;
        let new = NewWorktree {
            task: &self.handle.start().description,
            owner: &self.handle.full_id(),
            layered: sandbox::level() == Ok(Level::Namespaces),
            at: session.pinned.as_deref().filter(|_| self.handle.id == MAIN),
            has_setup: services.config.worktree_setup.is_some(),
            hidden: &|path: &Path| session.hides(&services.places.root.join(path)),
        };
        services.worktrees.create(from, new).await
    }
}
