//! Git worktrees for isolated agents.
