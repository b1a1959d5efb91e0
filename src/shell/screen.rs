//! A command's output as a terminal would leave it, with secrets masked.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use crate::util::secrets::{LONGEST_SECRET, Secrets};

/// A line that grows past this is passed on in parts.
const LONGEST_PART: usize = 64 << 10;

/// Takes output in pieces of any size, and gives the text that can no longer change.
pub struct Screen {
    secrets: Secrets,
    /// The line that has not ended yet.
    open: Vec<u8>,
}

impl Screen {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, open: Vec::new() }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> String {
        let mut settled = String::new();
        let ended = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        if ended > 0 {
            self.open.extend(&bytes[..ended]);
            settled = self.open_line();
            self.open.clear();
        }
        self.open.extend(&bytes[ended..]);
        if self.open.len() > LONGEST_PART {
            settled.push_str(&self.shorten());
        }
        settled
    }

    /// The last line, as it looks now.
    pub fn open_line(&self) -> String {
        self.show(&self.open)
    }

    fn show(&self, bytes: &[u8]) -> String {
        self.secrets.mask(&draw(bytes)).into_owned()
    }

    /// Collapses the open line's frames and, if it is still long, gives up its start.
    fn shorten(&mut self) -> String {
        if let Some(at) = self.open.iter().rposition(|byte| *byte == b'\r') {
            let frames = draw(&self.open[..at]);
            self.open.splice(..at, frames.into_bytes());
        }
        if self.open.len() <= LONGEST_PART {
            return String::new();
        }
        self.open = self.secrets.mask_bytes(&self.open);
        let mut at = self.open.len().saturating_sub(LONGEST_SECRET);
        let continues_character = |byte: &&u8| **byte & 0xc0 == 0x80;
        at += self.open[at..].iter().take(3).take_while(continues_character).count();
        let start: Vec<u8> = self.open.drain(..at).collect();
        self.show(&start)
    }
}

/// Applies carriage returns, backspaces and erasures, and drops colors.
fn draw(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut drawn = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if !line.bytes().any(|byte| matches!(byte, b'\r' | b'\x08' | b'\x1b')) {
            drawn.push_str(line);
            continue;
        }
        let mut row = Row::default();
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        for byte in line.trim_end_matches('\n').bytes() {
            parser.advance(&mut row, byte);
        }
        drawn.extend(row.cells);
        if line.ends_with('\n') {
            drawn.push('\n');
        }
    }
    drawn
}

#[derive(Default)]
struct Row {
    cells: Vec<char>,
    /// At most one past the last cell.
    cursor: usize,
}

impl Perform for Row {
    fn print(&mut self, letter: char) {
        match self.cells.get_mut(self.cursor) {
            Some(cell) => *cell = letter,
            None => self.cells.push(letter),
        }
        self.cursor += 1;
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.cursor = 0,
            b'\x08' => self.cursor = self.cursor.saturating_sub(1),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: u8) {
        let number = params.iter().flatten().next().map_or(0, |number| usize::from(*number));
        match (action, number) {
            (b'K', 0) => self.cells.truncate(self.cursor),
            (b'K', 1) => self.cells[..self.cursor].fill(' '),
            (b'K', _) => *self = Self::default(),
            (b'G', _) => self.cursor = number.saturating_sub(1).min(self.cells.len()),
            (b'D', _) => self.cursor = self.cursor.saturating_sub(number.max(1)),
            _ => {}
        }
    }
}
