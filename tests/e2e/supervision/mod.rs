//! Long and wide runs: the queue, limits, background work, compaction and bad networks.

mod background;
mod budgets;
mod compaction;
mod limits;
mod network;
mod tree_state;
mod waiting;
