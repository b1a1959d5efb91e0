//! How the program ends: the exit codes, which scripts rely on, and the signals.

use tokio::signal::unix::{SignalKind, signal};

use crate::types::error::Error;

/// All went well.
pub const COMPLETED: u8 = 0;
/// The work failed, or was paused.
pub const FAILED: u8 = 1;
/// Wrong usage or configuration, found before any request.
pub const USAGE: u8 = 2;
/// Stopped by a limit, a check or a gate.
pub const STOPPED: u8 = 3;
/// Ended by a signal.
pub const INTERRUPTED: u8 = 130;

/// The exit code for an error that came before a run, or outside one.
pub fn code_of(error: &Error) -> u8 {
    if matches!(error, Error::Usage(_)) { USAGE } else { FAILED }
}

/// Resolves on Ctrl-C, a request to terminate, or the loss of the terminal. From the moment of
/// this call, those no longer kill the process.
pub fn interruption() -> impl Future<Output = ()> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    // `nohup` ignores the hang-up for us, and a handler would undo that.
    let has_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let mut signals: Vec<_> = kinds[..2 + usize::from(has_terminal)]
        .iter()
        .filter_map(|kind| signal(*kind).ok())
        .collect();
    std::future::poll_fn(move |context| {
        match signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        }
    })
}
