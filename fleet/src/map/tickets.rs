//! Which orders are out, in a file beside the out file.
//!
//! Workflows go on when a map is killed. With their tickets the next run collects their results,
//! and so neither pays for an item twice nor gets two branches for it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use deputize::map::Item;
use deputize::{Error, Limits};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::failed;
use crate::protocol::Order;

/// The file has a line `TICKET KEY` for an order that goes out, and `TICKET` when it is back.
pub struct Tickets {
    path: PathBuf,
    file: File,
    /// Tells this run's tickets from all others.
    run: String,
    /// All but the item that decides what an order's result is.
    settings: Sha256,
    outstanding: BTreeSet<String>,
}

type Left = VecDeque<(Item, Option<String>)>;

impl Tickets {
    /// Gives `items` the tickets that an earlier run has out for them, and puts those first. Also
    /// returns the tickets that fit no item, or were for another commit or other flags.
    pub fn open(blank: &Order, items: Vec<Item>) -> Result<(Self, Left, Vec<String>), Error> {
        let path = blank.args.out.with_added_extension("fleet");
        let opened = File::options().create(true).append(true).open(&path);
        let file = opened.map_err(unusable(&path))?;
        let text = fs::read_to_string(&path).map_err(unusable(&path))?;
        // A kill can cut the last line short.
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        file.set_len(whole.len() as u64).map_err(unusable(&path))?;
        let mut earlier = HashMap::new();
        for line in whole.lines() {
            match line.split_once(' ') {
                Some((ticket, key)) => earlier.insert(ticket, key),
                None => earlier.remove(line),
            };
        }
        let mut by_key: HashMap<&str, Vec<String>> = HashMap::new();
        earlier
            .iter()
            .for_each(|(ticket, key)| by_key.entry(key).or_default().push((*ticket).into()));

        let mut args = blank.args.clone();
        args.merge = false;
        args.options.limits = Limits::default();
        let settings = json!([args, blank.commit, blank.folder]).to_string();
        let mut tickets = Self {
            path,
            file,
            run: uuid::Uuid::new_v4().simple().to_string()[..12].into(),
            settings: Sha256::new_with_prefix(settings),
            outstanding: BTreeSet::new(),
        };
        let mut left = Left::new();
        for item in items {
            match by_key.get_mut(&*tickets.key(&item)).and_then(Vec::pop) {
                Some(ticket) => {
                    tickets.outstanding.insert(ticket.clone());
                    left.push_front((item, Some(ticket)));
                }
                None => left.push_back((item, None)),
            }
        }
        Ok((tickets, left, by_key.into_values().flatten().collect()))
    }

    /// A new ticket, which is written down before its order goes out.
    pub fn issue(&mut self, item: &Item) -> Result<String, Error> {
        let words =
            item.text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let slug = words.take(20).collect::<Vec<_>>().join("-").to_lowercase();
        let ticket = format!("{}-{}-{slug:.40}", self.run, item.number);
        let ticket = ticket.trim_end_matches('-').to_owned();
        let key = self.key(item);
        self.append(format!("{ticket} {key}\n"))?;
        self.outstanding.insert(ticket.clone());
        Ok(ticket)
    }

    /// Notes that an order is back.
    pub fn redeem(&mut self, ticket: &str) -> Result<(), Error> {
        self.outstanding.remove(ticket);
        self.append(format!("{ticket}\n"))
    }

    pub fn outstanding(&self) -> Vec<String> {
        self.outstanding.iter().cloned().collect()
    }

    /// Removes the file, if no order is out.
    pub fn close(self) {
        if self.outstanding.is_empty() {
            let _ = fs::remove_file(self.path);
        }
    }

    fn key(&self, item: &Item) -> String {
        let hash = self.settings.clone().chain_update(&item.text).finalize();
        hash[..12].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn append(&mut self, line: String) -> Result<(), Error> {
        self.file.write_all(line.as_bytes()).map_err(unusable(&self.path))
    }
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failed(format!("cannot use {}: {error}", path.display()))
}
