//! The items file.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::types::error::Error;

const LARGEST_FILE: u64 = 100 << 20;
const LARGEST_ITEM: usize = 64 << 10;

/// A line of the items file that is not blank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Its place among the items, from 1.
    pub number: usize,
    /// Its text, less the white space around it.
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("it is over 100 MiB; split it")]
    TooLarge,
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("it holds NUL bytes; give UTF-8 text with one item a line")]
    Binary,
    #[error("item {0} is over 64 KiB; put it in a file and list the file")]
    LongItem(usize),
    #[error(transparent)]
    Io(io::Error),
}

pub fn read(path: &Path) -> Result<Vec<Item>, Error> {
    let mut text = String::new();
    let mut read = |source: &mut dyn Read| source.take(LARGEST_FILE + 1).read_to_string(&mut text);
    let size = match path == "-" {
        true => read(&mut io::stdin()),
        false => std::fs::File::open(path).and_then(|mut file| read(&mut file)),
    };
    let items = match size {
        Ok(size) if size as u64 > LARGEST_FILE => Err(Unreadable::TooLarge),
        Ok(_) => parse(&text),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(Unreadable::NotUtf8),
        Err(error) => Err(Unreadable::Io(error)),
    };
    items.map_err(|why| Error::usage(format!("cannot read --items {}: {why}", path.display())))
}

fn parse(text: &str) -> Result<Vec<Item>, Unreadable> {
    if text.contains('\0') {
        return Err(Unreadable::Binary);
    }
    // Files that were joined have a byte-order mark at each joint.
    let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
    let item = |(number, text): (usize, &str)| match text.len() {
        ..=LARGEST_ITEM => Ok(Item { number, text: text.into() }),
        _ => Err(Unreadable::LongItem(number)),
    };
    (1..).zip(lines.filter(|line| !line.is_empty())).map(item).collect()
}
