//! The program in a pseudo-terminal, and what a user would see there.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use regex::{Captures, Regex};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::termios::{LocalModes, Winsize};
use rustix::{pty, termios};

use crate::support::*;

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const PAGE_DOWN: &str = "\x1b[6~";
pub const SHIFT_TAB: &str = "\x1b[Z";
pub const CTRL_C: &str = "\x03";
pub const CTRL_S: &str = "\x13";
pub const CTRL_T: &str = "\x14";

/// What the empty input says when no run is under way.
pub const IDLE: &str = "Ask anything";
/// What a request says once it takes keys.
pub const ASKING: &str = "y allow once";

const SPINNER: [char; 4] = ['◐', '◓', '◑', '◒'];

/// Dropping it kills the program.
pub struct Terminal {
    child: Child,
    master: File,
    slave: File,
    display: Arc<Mutex<Display>>,
}

struct Display {
    parser: vt100::Parser,
    raw: Vec<u8>,
    /// How much of `raw` is on the screen.
    shown: usize,
}

impl Display {
    /// Like a terminal with synchronised output, it never shows half a frame.
    fn take(&mut self, bytes: &[u8]) {
        self.raw.extend(bytes);
        let last = |mark: &[u8]| self.raw.windows(mark.len()).rposition(|it| it == mark);
        let open = last(b"\x1b[?2026h").filter(|begin| Some(*begin) > last(b"\x1b[?2026l"));
        let end = open.unwrap_or(self.raw.len()).max(self.shown);
        self.parser.process(&self.raw[self.shown..end]);
        self.shown = end;
    }
}

/// The program's command line, with `model` as its Anthropic service.
pub fn launch(project: &Project, model: &Server) -> Command {
    let mut command = project.command(program());
    command.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", KEY);
    command
}

impl Terminal {
    /// A chat that waits for its first prompt.
    #[track_caller]
    pub fn chat(project: &Project, model: &Server) -> Self {
        let terminal = Self::start(&mut launch(project, model));
        terminal.sees(IDLE);
        terminal
    }

    /// Starts `command` at 80 columns and 24 rows.
    pub fn start(command: &mut Command) -> Self {
        let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(pty::ptsname(&master, []).unwrap(), flags, Mode::empty());
        let (master, slave) = (File::from(master), File::from(slave.unwrap()));
        termios::tcsetwinsize(&master, size(80, 24)).unwrap();

        let end = || slave.try_clone().unwrap();
        command.env("TERM", "xterm-256color").stdin(end()).stdout(end()).stderr(end());
        let adopt = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(std::io::stdin())?)
        };
        // SAFETY: between fork and exec, it makes two system calls and takes no lock.
        let child = unsafe { command.pre_exec(adopt) }.spawn().unwrap();

        let parser = vt100::Parser::new(cells(24), cells(80), 10_000);
        let display = Arc::new(Mutex::new(Display { parser, raw: Vec::new(), shown: 0 }));
        let (mut output, sink) = (master.try_clone().unwrap(), display.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                sink.lock().take(&buffer[..count]);
            }
        });
        Self { child, master, slave, display }
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        let mut display = self.display.lock();
        display.parser.set_size(cells(rows), cells(columns));
        termios::tcsetwinsize(&self.master, size(columns, rows)).unwrap();
        self
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types `text` and Enter.
    pub fn enter(&self, text: &str) -> &Self {
        self.press(text).press(ENTER)
    }

    /// Waits until the chat has the terminal back from an editor, which would eat control keys.
    pub fn is_back(&self) -> &Self {
        let modes = || termios::tcgetattr(&self.master).unwrap().local_modes;
        wait_until("the terminal is raw", || !modes().contains(LocalModes::ICANON));
        self
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn screen(&self) -> String {
        rows(self.display.lock().parser.screen()).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The scrollback, and then the screen.
    pub fn history(&self) -> String {
        let mut screen = self.display.lock().parser.screen().clone();
        let mut all = Vec::new();
        screen.set_scrollback(usize::MAX);
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            all.extend(rows(&screen).next());
        }
        screen.set_scrollback(0);
        all.extend(rows(&screen));
        all.join("\n").trim_end().into()
    }

    /// Every byte that the program has written.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().raw).into_owned()
    }

    /// Blocks until `text` is on the screen.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
        self
    }

    /// Blocks until `text` has left the screen.
    #[track_caller]
    pub fn loses(&self, text: &str) -> &Self {
        wait_until(&format!("{text:?} leaves the screen"), || !self.screen().contains(text));
        self
    }

    /// Blocks until a run has ended with `text`.
    #[track_caller]
    pub fn ends_with(&self, text: &str) -> &Self {
        wait_until(&format!("the chat shows {text:?}"), || self.history().contains(text));
        wait_until("the run ends", || !self.screen().contains(SPINNER));
        self
    }

    /// Waits for the exit code, and checks that the terminal is left as a shell needs it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        wait_until("the program ends", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        let modes = termios::tcgetattr(&self.master).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        // Once this has come through, so has all that the program wrote.
        self.slave.write_all(b"(ended)").unwrap();
        self.sees("(ended)");
        let screen = self.display.lock().parser.screen().clone();
        assert!(!screen.hide_cursor() && !screen.alternate_screen() && !screen.bracketed_paste());
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The test runner shows this only if the test fails.
        println!("--- terminal\n{}", self.history());
    }
}

/// `text` with what differs from run to run made the same: times, the spinner and the folder.
pub fn steady(text: &str) -> String {
    let pattern = |pattern| Regex::new(pattern).unwrap();
    let text = pattern(r"(?m)^deputize \S+ in .*").replace(text, "deputize VERSION in FOLDER");
    let text = pattern(r"[◐◓◑◒] \S+").replace_all(&text, "◐ 0s");
    let text = pattern(r"└ [\d.hms]+,").replace_all(&text, "└ 0ms,");
    let in_place = |time: &Captures| format!("{:>1$}", "0s ", time[0].len());
    pattern(r" (\d+m)?\d+s ").replace_all(&text, in_place).into_owned()
}

fn rows(screen: &vt100::Screen) -> impl Iterator<Item = String> {
    screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().to_owned())
}

fn size(ws_col: u16, ws_row: u16) -> Winsize {
    Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}
