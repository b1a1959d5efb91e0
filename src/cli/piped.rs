//! The input that is piped to `deputize -p`.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use deputize::Error;

use deputize::console::note;

const LARGEST: u64 = 10 << 20;
const PATIENCE: Duration = Duration::from_secs(3);

pub enum Piped {
    Text(String),
    Nothing,
    /// It is open, and the run goes on without it.
    Silent,
}

impl Piped {
    /// Reads all of it. Unless it `is_needed`, it is given up if nothing seems to be coming.
    pub fn read(is_needed: bool) -> Result<Self, Error> {
        if io::stdin().is_terminal() {
            return Ok(Self::Nothing);
        }
        if !is_needed && !is_ready_within(PATIENCE) && !has_producer() {
            note(&format!(
                "warning: no input came on stdin in {}s, so the run goes on without it. To skip \
                 the wait, add </dev/null.",
                PATIENCE.as_secs()
            ));
            return Ok(Self::Silent);
        }
        let hint = tokio::spawn(async {
            tokio::time::sleep(PATIENCE).await;
            note("Waiting for piped input to end. If there is none, add </dev/null.");
        });
        let mut bytes = Vec::new();
        let read = io::stdin().take(LARGEST + 1).read_to_end(&mut bytes);
        hint.abort();
        read.map_err(|error| Error::Usage(format!("cannot read the piped input: {error}")))?;
        if bytes.len() as u64 > LARGEST {
            return Err(Error::Usage(
                "the piped input is over 10 MiB; save it to a file and name that in the prompt"
                    .into(),
            ));
        }
        let text = decode(&bytes);
        Ok(if text.trim().is_empty() { Self::Nothing } else { Self::Text(text) })
    }

    /// Whether input has come after all, too late for the run.
    pub fn came_late(&self) -> bool {
        matches!(self, Self::Silent)
            && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0)
    }
}

/// UTF-8, or UTF-16 as Windows saves it.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned(),
    }
}

/// Whether stdin has data, or has ended, within that time.
fn is_ready_within(time: Duration) -> bool {
    let mut stdin = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one valid entry. After an error, the read says what is wrong.
    unsafe { libc::poll(&mut stdin, 1, time.as_millis() as libc::c_int) != 0 }
}

/// Whether stdin is another command's output. As in `pytest | tail | deputize`, that may be silent
/// for long.
fn has_producer() -> bool {
    let Ok(ours) = std::fs::read_link("/proc/self/fd/0") else {
        // There is no telling who holds a pipe here, so any may have a producer.
        let kind = |about: rustix::fs::Stat| rustix::fs::FileType::from_raw_mode(about.st_mode);
        return rustix::fs::fstat(io::stdin()).is_ok_and(|about| kind(about).is_fifo());
    };
    let produces = |process: &Path| {
        let writes_here = process.join("fd/1").read_link().is_ok_and(|output| output == ours);
        // `sleep infinity |` is the usual way to hold an input open.
        writes_here && std::fs::read(process.join("comm")).is_ok_and(|name| name != b"sleep\n")
    };
    let is_pipe = ours.as_os_str().as_encoded_bytes().starts_with(b"pipe:");
    let mut processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    is_pipe && processes.any(|process| produces(&process.path()))
}
