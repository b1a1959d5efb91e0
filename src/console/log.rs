//! The log of `--debug` and `DEPUTIZE_LOG`: one private file for each process.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{harmless, note};
use crate::config::{Places, private_folder};
use crate::types::error::Error;
use crate::types::options::Options;
use crate::util::secrets::logged;

const VARIABLE: &str = "DEPUTIZE_LOG";

/// Starts the log if `debug` or `DEPUTIZE_LOG` asks for it, and says on stderr where it is.
///
/// It becomes the process's `tracing` subscriber, so call it once, and before other work.
pub fn start_log(debug: bool) -> Result<(), Error> {
    let Some(filter) = filter(debug)? else { return Ok(()) };
    let folder = Places::find(&Options::default())?.data.join("logs");
    let (path, file) = match create(&folder) {
        Ok(created) => created,
        Err(error) => {
            // The variable reaches confined commands too, which cannot write there.
            note(&format!("warning: cannot write a log in {}: {error}", folder.display()));
            return Ok(());
        }
    };
    logged::start();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(Mutex::new(Masked(file)))
        .log_internal_errors(false);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(filter),
    )
    .map_err(|error| Error::failed(format!("cannot start the log: {error}")))?;
    note(&format!("The log is {}", path.display()));
    let folder = std::env::current_dir().unwrap_or_default();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), folder = %folder.display(), "started");
    Ok(())
}

fn filter(debug: bool) -> Result<Option<Targets>, Error> {
    let usual = || Targets::new().with_target("deputize", Level::DEBUG);
    match std::env::var(VARIABLE).unwrap_or_default().trim() {
        "" | "0" | "off" | "false" => Ok(debug.then(usual)),
        "1" | "on" | "true" => Ok(Some(usual())),
        text => text.parse().map(Some).map_err(|error| {
            Error::usage(format!(
                "{VARIABLE}={text} is no filter ({error}); try debug, or deputize::model=trace"
            ))
        }),
    }
}

fn create(folder: &Path) -> io::Result<(PathBuf, File)> {
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    let path = folder.join(format!("{now}-{}.log", std::process::id()));
    private_folder(folder)?;
    let file = File::options().append(true).create(true).mode(0o600).open(&path)?;
    Ok((path, file))
}

/// Takes one whole event with each write, and makes it one line with no secret in it.
struct Masked(File);

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = logged::mask(&String::from_utf8_lossy(event));
        let line = harmless(text.trim_end()).replace('\n', "\\n") + "\n";
        self.0.write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
