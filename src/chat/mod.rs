//! The chat: a view of a conversation's events, and a sender of commands to it.
//!
//! `transcript` and the library's `tree` fold the events; `panel`, `inbox`, `picker`, `pager` and
//! `frame` turn state into rows; `state`, `keys`, `running` and `commands` act on the conversation.
//! Only this file and `terminal` touch the terminal.

mod attribution;
mod commands;
mod dialog;
mod draw;
mod frame;
mod inbox;
mod input;
mod keys;
mod labels;
mod pager;
mod panel;
mod paths;
mod picker;
mod pictures;
mod plan;
mod running;
mod state;
mod status_line;
mod terminal;
mod transcript;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use deputize::Error;
use futures::StreamExt;
use rustix::process::{Signal, kill_current_process_group};

use self::draw::Block;
use self::state::{Chat, Next};
use self::terminal::Terminal;
use crate::shared::launch::Launch;
use deputize::console::exit::{self, interruption};
use deputize::console::say;

/// Events are drawn no more often than this. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(33);

pub async fn run(launch: Launch) -> Result<u8, Error> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let why = "the chat needs a terminal; for scripts and pipes, use `deputize -p PROMPT`";
        return Err(Error::Usage(why.into()));
    }
    if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Err(Error::Usage(
            "TERM=dumb cannot show the chat; use `deputize -p PROMPT`".into(),
        ));
    }
    let mut chat = Chat::open(launch)?;
    chat.begin()?;
    let lost = |error: io::Error| Error::Failed(format!("cannot use the terminal: {error}"));
    let mut terminal = Terminal::open().map_err(lost)?;
    let ending = loop {
        match follow(&mut chat, &mut terminal).await {
            Err(error) => break Err(lost(error)),
            Ok(Next::Leave(code)) => break Ok(code),
            Ok(Next::Reopen) => chat = chat.reopen()?,
            Ok(Next::Switch(other)) => std::mem::replace(&mut chat, *other).close().await,
            Ok(Next::Edit(file)) => {
                if let Err(why) = terminal.lend(|| edit(&file)).map_err(lost)? {
                    chat.transcript.push(Block::error(why));
                }
            }
            Ok(Next::Compose) => {
                let draft = chat.input.text();
                let written = terminal.lend(|| compose(&draft)).map_err(lost)?;
                if let Some(text) = chat.check(written) {
                    chat.input.set(text.trim_end());
                }
            }
            Ok(Next::EditPlan(plan)) => {
                let written =
                    terminal.lend(|| compose(&format!("{}\n", plan.text))).map_err(lost)?;
                let written = chat.check(written);
                chat.take_edited_plan(plan, written);
            }
            Ok(Next::Pause) => {
                _ = terminal.lend(|| kill_current_process_group(Signal::TSTP)).map_err(lost)?
            }
        }
    };
    let width = terminal.measure().0;
    let _ = terminal.draw(&chat.finished_rows(width), &[], false);
    drop(terminal);
    let farewell = chat.farewell();
    tokio::select! {
        () = chat.close() => {}
        () = interruption() => {}
    }
    farewell.iter().for_each(|line| say(line));
    ending
}

/// Draws the chat and feeds it, until it needs something that only the caller can do.
async fn follow(chat: &mut Chat, terminal: &mut Terminal) -> io::Result<Next> {
    let mut interruption = std::pin::pin!(interruption());
    let mut drawn = Instant::now();
    let mut due = Some(Instant::now());
    loop {
        if let Some(next) = chat.next.take() {
            return Ok(next);
        }
        if due.is_some_and(|due| due <= Instant::now()) {
            drawn = Instant::now();
            chat.refresh_status_line();
            let size = terminal.measure();
            // What is finished waits while the pager has the screen.
            let finished = if chat.pager.is_some() { vec![] } else { chat.finished_rows(size.0) };
            terminal.draw(&finished, &chat.live_rows(size, drawn), chat.pager.is_some())?;
            terminal.signal(&std::mem::take(&mut chat.signals))?;
            due = chat.next_change(drawn);
        }
        tokio::select! {
            biased;
            () = &mut interruption => return Ok(Next::Leave(exit::INTERRUPTED)),
            Some(then) = chat.tasks.next() => {
                // A run's last events come before its end.
                chat.catch_up(usize::MAX);
                then(chat);
            }
            event = terminal.event() => {
                let now = Instant::now();
                match event {
                    None => return Ok(Next::Leave(exit::INTERRUPTED)),
                    Some(Event::Key(key)) if !key.is_release() => chat.key(key, now),
                    Some(Event::Paste(text)) => chat.paste(&text, now),
                    Some(_) => terminal.forget(),
                }
                due = Some(now);
                continue;
            }
            Some(event) = chat.events.next() => {
                chat.take(&event);
                chat.catch_up(500);
            }
            () = tokio::time::sleep_until(due.unwrap_or(drawn).into()), if due.is_some() => continue,
        }
        due = due.into_iter().chain([drawn + FRAME]).min();
    }
}

/// What the user makes of `draft` in their editor.
fn compose(draft: &str) -> Result<String, Error> {
    let failed = |error: io::Error| Error::Failed(format!("cannot edit the prompt: {error}"));
    let file =
        tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile().map_err(failed)?;
    std::fs::write(&file, draft).map_err(failed)?;
    edit(file.path())?;
    Ok(String::from_utf8_lossy(&std::fs::read(&file).map_err(failed)?).into_owned())
}

/// Opens `file` in the user's editor, whose setting may hold arguments.
fn edit(file: &Path) -> Result<(), Error> {
    // If this fails, the editor says so when it saves.
    let _ = file.parent().map(std::fs::create_dir_all);
    let script = r#"exec ${VISUAL:-${EDITOR:-vi}} "$1""#;
    match std::process::Command::new("sh").args(["-c", script, "sh"]).arg(file).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::Failed(format!(
            "the editor failed ({status}); set EDITOR to one that works"
        ))),
        Err(error) => Err(Error::Failed(format!("cannot start the editor: {error}"))),
    }
}
