//! One subagent for each item of a list, with the results in a file that a later run goes on from.

mod args;
mod book;
mod items;
mod leftovers;
mod line;
mod local;
mod notes;
mod out;
mod paused;
mod tally;

pub use args::{MapArgs, MapFormat};
pub use book::MapBook;
pub use items::Item;
pub use line::{ItemResult, ItemStatus, MapLine};
pub use local::LocalMap;
pub use tally::Tally;
