//! Showing work as it happens, until it ends or a signal interrupts it.

use deputize::Conversation;
use deputize::event::Event;

use deputize::console::exit::{self, interruption};

/// Does `work` and shows its events. Also says whether a signal interrupted it.
pub async fn follow<T>(
    conversation: &Conversation,
    work: impl Future<Output = T>,
    mut show: impl FnMut(Event),
) -> (T, bool) {
    let mut events = conversation.events();
    let mut interrupted = false;
    let mut work = std::pin::pin!(work);
    let mut signalled = std::pin::pin!(interruption());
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
