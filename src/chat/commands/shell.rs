//! `!command`: the user's own shell command, whose output goes with their next prompt.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use ratatui::style::Stylize;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::chat::draw::Block;
use crate::chat::state::Chat;

/// Of longer output, the end is kept.
const LONGEST_OUTPUT: usize = 30_000;
const ROWS_SHOWN: usize = 40;

enum Ending {
    Exited(i32),
    /// The user pressed Esc.
    Stopped,
}

impl Chat {
    pub fn run_shell(&mut self, command: &str) {
        if self.shell.is_some() {
            self.input.set(&format!("!{command}"));
            return self.note("A command is still running. Esc stops it.");
        }
        let stop = self.shell.insert(CancellationToken::new()).clone();
        let command = command.to_owned();
        let work = async move |conversation: std::sync::Arc<deputize::Conversation>| {
            (run(&command, conversation.folder(), &stop).await, command)
        };
        self.spawn(work, |chat, (ran, command)| {
            chat.shell = None;
            match ran {
                Ok((output, ending)) => chat.share(&command, &output, ending),
                Err(error) => chat.transcript.push(Block::error(format!("cannot run it: {error}"))),
            }
            chat.take_from_queue();
        });
    }

    fn share(&mut self, command: &str, output: &str, ending: Ending) {
        let output = output.trim_end();
        let lines: Vec<&str> = output.lines().collect();
        let hidden = lines.len().saturating_sub(ROWS_SHOWN);
        if hidden > 0 {
            self.transcript
                .blocks
                .push(Block::text(format!("… {hidden} lines before these").dim()));
        }
        self.transcript.blocks.extend(lines[hidden..].iter().map(|it| Block::text(it.to_string())));
        let (shown, told) = match ending {
            Ending::Exited(code) => (format!("exit {code}"), format!("which exited with {code}")),
            Ending::Stopped => ("stopped".to_owned(), "and stopped it".to_owned()),
        };
        let footer = format!("{shown} · this goes with your next message");
        self.transcript.blocks.push(Block::text(footer.dim()).lead("  └ ".dim()));
        self.shared.push(format!("The user ran this command, {told}:\n$ {command}\n{output}"));
    }
}

/// Ends a command's processes, also when the chat is left.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// What it printed to either stream, and how it ended.
async fn run(
    command: &str,
    folder: &Path,
    stop: &CancellationToken,
) -> io::Result<(String, Ending)> {
    let (writer, mut reader) = tokio::net::unix::pipe::pipe()?;
    let writer = writer.into_blocking_fd()?;
    let shell = std::env::var_os("SHELL").filter(|it| !it.is_empty()).unwrap_or("sh".into());
    let mut child = tokio::process::Command::new(shell)
        .args(["-c", command])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));

    let mut kept = VecDeque::new();
    let mut is_cut = false;
    let mut buffer = vec![0; 64 << 10];
    let mut is_open = true;
    // It is over when the shell is, even if something that it started keeps the pipe.
    let status = loop {
        tokio::select! {
            biased;
            () = stop.cancelled(), if group.0.is_some() => group = Group(None),
            read = reader.read(&mut buffer), if is_open => {
                let count = read?;
                is_open = count > 0;
                kept.extend(&buffer[..count]);
                is_cut |= kept.len() > LONGEST_OUTPUT;
                kept.drain(..kept.len().saturating_sub(LONGEST_OUTPUT));
            }
            status = child.wait() => break status?,
        }
    };
    group.0 = None;
    // The shell's end may be seen before its last words are.
    let count = rustix::io::read(&reader, &mut buffer[..]).unwrap_or(0);
    kept.extend(&buffer[..count]);
    let cut = if is_cut { "[the start is cut]\n" } else { "" };
    let output = format!("{cut}{}", String::from_utf8_lossy(kept.make_contiguous()));
    let ending = match status.signal() {
        Some(_) if stop.is_cancelled() => Ending::Stopped,
        Some(signal) => Ending::Exited(128 + signal),
        None => Ending::Exited(status.code().unwrap_or(1)),
    };
    Ok((output, ending))
}
