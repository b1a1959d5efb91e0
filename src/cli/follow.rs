//! Showing work as it happens, until it ends or a signal interrupts it.

use deputize::{Conversation, Event};
use tokio::signal::unix::{SignalKind, signal};

use super::exit;

/// Does `work` and shows its events. Also says whether a signal interrupted it.
pub async fn follow<T>(
    conversation: &Conversation,
    work: impl Future<Output = T>,
    mut show: impl FnMut(Event),
) -> (T, bool) {
    let (mut events, mut interrupted) = (conversation.events(), false);
    let (mut work, mut signalled) = (std::pin::pin!(work), std::pin::pin!(interruption()));
    let result = loop {
        tokio::select! {
            result = &mut work => break result,
            Some(event) = events.next() => {
                show(event);
                std::iter::from_fn(|| events.try_next()).for_each(&mut show);
            }
            () = &mut signalled => {
                // The second one does not wait.
                if std::mem::replace(&mut interrupted, true) {
                    std::process::exit(exit::INTERRUPTED.into());
                }
                conversation.suspend();
                signalled.set(interruption());
            }
        }
    };
    std::iter::from_fn(|| events.try_next()).for_each(show);
    (result, interrupted)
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
