//! The terminal. Finished rows are printed once and left to its scrollback; under them, a few
//! live rows are redrawn in place.
//!
//! The hidden cursor rests on the first live row. A terminal carries its cursor along when it
//! rewraps, so after a resize that is still the place to redraw from.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{Event, EventStream};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use futures::StreamExt;
use ratatui::style::{Color, Modifier};

use super::draw::{Row, clean};

/// No cursor; bracketed paste; and Shift-Enter told from Enter, where the terminal can.
const TAKE: &str = "\x1b[?25l\x1b[?2004h\x1b[>1u";
const GIVE_BACK: &str = "\x1b[<u\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h";
/// From the cursor's row down. In two steps, since tmux saves a screen that is cleared in one.
const ERASE: &str = "\r\x1b[C\x1b[J\r\x1b[2K";
const ENTER_FULL_SCREEN: &str = "\x1b[?1049h\x1b[H";
const LEAVE_FULL_SCREEN: &str = "\x1b[?1049l";

// The panic hook needs these too.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    events: Option<EventStream>,
    /// The live rows as they were last written. Empty if that is not known.
    shown: Vec<String>,
    size: (usize, usize),
    has_color: bool,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let report = std::panic::take_hook();
        let owner = std::thread::current().id();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == owner {
                give_back();
            }
            // An agent's panic ends only that agent, and its receipt says so.
            if !IS_TAKEN.load(Ordering::SeqCst) {
                report(panic);
            }
        }));
        let has_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut terminal = Self { events: None, shown: Vec::new(), size: (0, 0), has_color };
        terminal.take()?;
        Ok(terminal)
    }

    fn take(&mut self) -> io::Result<()> {
        enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        self.events = Some(EventStream::new());
        self.forget();
        send(TAKE)
    }

    /// Lets `borrower`, such as an editor, have the terminal as the shell left it.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        self.events = None;
        give_back();
        let result = borrower();
        self.take().map(|()| result)
    }

    /// The next key, paste or resize. `None` if the terminal is gone.
    pub async fn event(&mut self) -> Option<Event> {
        self.events.as_mut()?.next().await?.ok()
    }

    /// Sends what is no part of a frame, such as the bell.
    pub fn signal(&mut self, codes: &str) -> io::Result<()> {
        send(codes)
    }

    /// Has the next frame drawn whole.
    pub fn forget(&mut self) {
        self.shown.clear();
    }

    /// Columns and rows.
    pub fn measure(&mut self) -> (usize, usize) {
        let size = crossterm::terminal::window_size().ok();
        let size = size.filter(|size| size.columns > 0 && size.rows > 0);
        let size = size.map_or((80, 24), |size| (size.columns.into(), size.rows.into()));
        if std::mem::replace(&mut self.size, size) != size {
            self.forget();
        }
        size
    }

    /// Prints `finished` for good, and shows `live` under it or on a screen of its own.
    pub fn draw(&mut self, finished: &[Row], live: &[Row], full_screen: bool) -> io::Result<()> {
        let live: Vec<String> = live.iter().map(|row| self.encode(row)).collect();
        let mut out = String::new();
        if IS_FULL_SCREEN.swap(full_screen, Ordering::SeqCst) != full_screen {
            out += ERASE;
            out += if full_screen { ENTER_FULL_SCREEN } else { LEAVE_FULL_SCREEN };
            self.forget();
        }
        if !finished.is_empty() || live.len() < self.shown.len() || self.shown.is_empty() {
            out += ERASE;
            self.forget();
        } else if live == self.shown {
            return Ok(());
        }
        finished.iter().for_each(|row| _ = write!(out, "{}\r\n", self.encode(row)));
        // A live row must not wrap, even where the terminal thinks a character wider than we do.
        out += "\x1b[?7l";
        for (index, row) in live.iter().enumerate() {
            out += if index > 0 { "\r\n" } else { "" };
            if self.shown.get(index) != Some(row) {
                _ = write!(out, "\x1b[2K{row}");
            }
        }
        if live.len() > 1 {
            _ = write!(out, "\x1b[{}A", live.len() - 1);
        }
        self.shown = live;
        send(&format!("\x1b[?2026h{out}\r\x1b[?7h\x1b[?2026l"))
    }

    fn encode(&self, row: &Row) -> String {
        const CODES: [(Modifier, &str); 6] = [
            (Modifier::BOLD, ";1"),
            (Modifier::DIM, ";2"),
            (Modifier::ITALIC, ";3"),
            (Modifier::UNDERLINED, ";4"),
            (Modifier::REVERSED, ";7"),
            (Modifier::CROSSED_OUT, ";9"),
        ];
        let mut out = String::new();
        for span in &row.spans {
            let style = row.style.patch(span.style);
            let codes = CODES.iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
            let mut codes: String = codes.map(|(_, code)| *code).collect();
            if let Some(Color::Indexed(color)) = style.fg
                && self.has_color
            {
                _ = write!(codes, ";38;5;{color}");
            }
            let text = clean(&span.content).replace('\n', " ");
            out += &if codes.is_empty() { text } else { format!("\x1b[0{codes}m{text}\x1b[0m") };
        }
        out.truncate(out.trim_end_matches(' ').len());
        out
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn send(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let was_full = IS_FULL_SCREEN.swap(false, Ordering::SeqCst);
        // If these fail, the terminal is gone.
        let _ = send(&[if was_full { LEAVE_FULL_SCREEN } else { "" }, ERASE, GIVE_BACK].concat());
        let _ = disable_raw_mode();
    }
}
