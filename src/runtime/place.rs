//! Where an agent works: in its parent's checkout, a worktree of its own, or another agent's.

use std::path::{Path, PathBuf};

use super::leg::Leg;
use super::node::Node;
use crate::sandbox::{self, Level};
use crate::session::Bounds;
use crate::types::error::Error;
use crate::types::event::EventKind;
use crate::types::receipt::WorktreeRef;
use crate::worktree::{Order, Worktree};

impl Leg {
    /// Its bounds and the folder that it starts in, in a worktree if it asks for one.
    pub(super) async fn place(
        &self,
        node: &Node,
        has_prompt: bool,
    ) -> Result<(Bounds, PathBuf), Error> {
        let (above, root) = (&self.above, &self.tree.commons.places.root);
        let bounds = above.bounds.narrowed(&self.definition);
        let own_folder =
            self.definition.folder.as_ref().and_then(|folder| folder.strip_prefix(root).ok());
        let inside = own_folder.or(above.cwd.strip_prefix(&bounds.checkout).ok());
        let folder_in = |bounds: &Bounds| {
            let folder =
                inside.map(|inside| bounds.checkout.join(inside).components().collect::<PathBuf>());
            folder.filter(|folder| folder.is_dir()).unwrap_or(bounds.checkout.clone())
        };
        if !node.start().worktree {
            return Ok((bounds.clone(), folder_in(&bounds)));
        }
        let (worktree, is_new) = self.worktree(node, &bounds).await?;
        let path = worktree.path.display().to_string();
        if is_new && has_prompt {
            node.tell(format!("You now work in a new git worktree, {path}. Use it in place of any folder named before."));
        }
        node.recorder
            .emit(EventKind::WorktreeOpened(WorktreeRef { path, branch: worktree.branch.clone() }));
        let bounds = bounds.in_worktree(worktree);
        Ok((bounds.clone(), folder_in(&bounds)))
    }

    /// Its worktree, and whether that is new.
    async fn worktree(&self, node: &Node, bounds: &Bounds) -> Result<(Worktree, bool), Error> {
        let (worktrees, owner) = (&self.tree.worktrees, self.tree.owner(node));
        // A crash may have come after its worktree was made and before that was stored.
        if !self.fresh
            && let Some(worktree) = worktrees.reopen(&owner).await?
        {
            return Ok((worktree, false));
        }
        let Some(host) = node.start().host.as_ref().and_then(|id| self.tree.node(id)) else {
            return Ok((self.new_worktree(node, &bounds.checkout).await?, true));
        };
        let owner = self.tree.owner(&host);
        let gone =
            || Error::failed(format!("the worktree of {} is merged or discarded", host.id()));
        let (path, base) = worktrees.left_by(&owner).await?.ok_or_else(gone)?;
        if self.fresh {
            node.tell(format!(
                "These files hold the work of another agent, whose task was: {}. `git diff {base:.12}` shows it.",
                host.start().description
            ));
        }
        if bounds.read_only {
            // A copy, so that several can look at once.
            return Ok((self.new_worktree(node, &path).await?, true));
        }
        Ok((worktrees.reopen(&owner).await?.ok_or_else(gone)?, false))
    }

    async fn new_worktree(&self, node: &Node, from: &Path) -> Result<Worktree, Error> {
        let (commons, start) = (&self.tree.commons, node.start());
        let order = Order {
            task: &start.description,
            owner: &self.tree.owner(node),
            layered: sandbox::level() == Ok(Level::Namespaces),
            has_setup: commons.config.worktree_setup.is_some(),
            hidden: &|path: &Path| commons.hides(&commons.places.root.join(path)),
        };
        self.tree.worktrees.create(from, order).await
    }
}
