//! Child processes that get no provider key and do not outlive their owner or this process.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::util::secrets::Secrets;

/// Keeps a list of live process groups, each with the signal that ends it, and sends those when its
/// input closes. The kernel closes it however this process ends, `kill -9` included.
const REAPER: &str = r#"
while read -r signal id; do
  if [ "$signal" != gone ]; then groups="$groups $signal:$id"; continue; fi
  live=
  for group in $groups; do
    [ "${group#*:}" != "$id" ] && kill -s 0 -- "-${group#*:}" && live="$live $group"
  done
  groups=$live
done
for group in $groups; do kill -s "${group%:*}" -- "-${group#*:}"; done"#;

/// How a process is ended before its time.
#[derive(Clone, Copy)]
pub enum Ending {
    Kill,
    /// For a program that can be trusted to remove its lock files and go.
    Terminate,
}

impl Ending {
    fn signal(self) -> (Signal, &'static str) {
        match self {
            Self::Kill => (Signal::KILL, "KILL"),
            Self::Terminate => (Signal::TERM, "TERM"),
        }
    }
}

static REAPER_INPUT: OnceLock<PipeWriter> = OnceLock::new();

fn reaper() -> io::Result<&'static PipeWriter> {
    if let Some(input) = REAPER_INPUT.get() {
        return Ok(input);
    }
    let (output, input) = io::pipe()?;
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", REAPER]).env_clear().current_dir("/").process_group(0);
    shell.stdin(output).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(REAPER_INPUT.get_or_init(|| input))
}

/// Writes one line without allocating, since it also runs between fork and exec.
fn tell(mut reaper: &PipeWriter, word: &str, group: i32) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 24]);
    writeln!(line, "{word} {group}")?;
    reaper.write_all(&line.get_ref()[..line.position() as usize])
}

/// A command that will lead its own session, with no terminal, input or provider key.
/// Start it with [`Group::spawn`].
pub fn command(program: impl AsRef<OsStr>, secrets: &Secrets) -> io::Result<Command> {
    command_with(Ending::Kill, program, secrets)
}

/// The same, for [`Group::spawn_with`].
pub fn command_with(
    ending: Ending,
    program: impl AsRef<OsStr>,
    secrets: &Secrets,
) -> io::Result<Command> {
    let reaper = reaper()?;
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).envs(&secrets.environment().set);
    for name in secrets.variables() {
        command.env_remove(name);
    }
    // The child enlists itself, so there is no moment at which it runs unknown to the reaper.
    let enlist = move || tell(reaper, ending.signal().1, rustix::process::setsid()?.as_raw_pid());
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(enlist) };
    Ok(command)
}

/// Runs a command made by [`command`] on `input`, and gives the start of what it printed.
pub async fn output(mut command: Command, input: &[u8], limit: Duration) -> io::Result<Output> {
    async fn read(pipe: Option<impl AsyncReadExt + Unpin>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            pipe.take(64 << 10).read_to_end(&mut bytes).await?;
        }
        Ok(bytes)
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group::spawn(&mut command)?;
    let child = &mut group.child;
    let run = async {
        if let Some(mut pipe) = child.stdin.take() {
            // It need not read its input.
            let _ = pipe.write_all(input).await;
        }
        let (stdout, stderr) =
            tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
        Ok(Output { status: child.wait().await?, stdout, stderr })
    };
    let slow = || format!("it did not end within {} seconds", limit.as_secs());
    let ended = tokio::time::timeout(limit, run).await;
    ended.unwrap_or_else(|_| Err(io::Error::new(io::ErrorKind::TimedOut, slow())))
}

/// Bash, or else the system's shell.
pub fn shell() -> &'static Path {
    let shells =
        ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    shells.into_iter().map(Path::new).find(|path| path.exists()).unwrap_or(Path::new("/bin/sh"))
}

/// Keeps a shell from waiting for a person, and from reading a command otherwise than the rules did.
pub fn make_plain(shell: &mut Command) {
    shell.envs([("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("PAGER", "cat")]);
    for name in ["CDPATH", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "GLOBIGNORE"] {
        shell.env_remove(name);
    }
}

/// A running command and all that it started. Dropping it ends them.
pub struct Group {
    /// The process that leads the group.
    pub child: Child,
    id: Pid,
    ending: Ending,
}

impl Group {
    /// Starts a command made by [`command`].
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::spawn_with(Ending::Kill, command)
    }

    /// Starts a command made by [`command_with`].
    pub fn spawn_with(ending: Ending, command: &mut Command) -> io::Result<Self> {
        let child = command.spawn().inspect_err(|_| forget(0))?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { child, ending, id: id.ok_or_else(|| io::Error::other("the process has no id"))? })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group is often gone already.
        let _ = rustix::process::kill_process_group(self.id, self.ending.signal().0);
        forget(self.id.as_raw_pid());
    }
}

/// Takes `group`, and any that has ended, off the reaper's list before its id is reused.
fn forget(group: i32) {
    if let Some(reaper) = REAPER_INPUT.get() {
        let _ = tell(reaper, "gone", group);
    }
}
