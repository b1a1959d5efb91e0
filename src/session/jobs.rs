//! The background commands of a conversation, for the user to look at.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use parking_lot::Mutex;

/// How many commands that have ended are remembered, and how much of each log.
const MOST_ENDED: usize = 20;
const LONGEST_LOG: u64 = 64 << 10;

/// A command that an agent has run in the background.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackgroundCommand {
    /// Such as `job-3fa94c`.
    pub id: String,
    /// The id of its agent.
    pub agent: String,
    /// Its text, on one line.
    pub command: String,
    /// How it ended, such as `exit 1` or `stopped`. `None` while it runs.
    pub ending: Option<String>,
}

enum Log {
    /// Held open, since the file goes when its agent ends.
    Live(File),
    Ended(String),
}

#[derive(Default)]
pub struct Jobs(Mutex<State>);

#[derive(Default)]
struct State {
    /// In the order in which they began.
    all: Vec<(BackgroundCommand, Log)>,
    /// Ids, in the order in which they ended.
    ended: VecDeque<String>,
}

impl Jobs {
    pub fn begin(&self, id: &str, agent: &str, command: String, log: &Path) {
        let log = File::open(log).map_or_else(|error| Log::Ended(error.to_string()), Log::Live);
        let job = BackgroundCommand { id: id.into(), agent: agent.into(), command, ending: None };
        self.0.lock().all.push((job, log));
    }

    pub fn end(&self, id: &str, ending: String) {
        let State { all, ended } = &mut *self.0.lock();
        let Some((job, log)) = all.iter_mut().find(|(job, _)| job.id == id) else { return };
        job.ending = Some(ending);
        *log = Log::Ended(log.text());
        ended.push_back(id.to_owned());
        if ended.len() > MOST_ENDED
            && let Some(oldest) = ended.pop_front()
        {
            all.retain(|(job, _)| job.id != oldest);
        }
    }

    pub fn list(&self) -> Vec<BackgroundCommand> {
        self.0.lock().all.iter().map(|(job, _)| job.clone()).collect()
    }

    pub fn log(&self, id: &str) -> Option<String> {
        self.0.lock().all.iter().find(|(job, _)| job.id == id).map(|(_, log)| log.text())
    }
}

impl Log {
    fn text(&self) -> String {
        let file = match self {
            Self::Live(file) => file,
            Self::Ended(text) => return text.clone(),
        };
        let length = file.metadata().map_or(0, |about| about.len());
        let mut end = vec![0; length.min(LONGEST_LOG) as usize];
        let count = file.read_at(&mut end, length.saturating_sub(LONGEST_LOG)).unwrap_or(0);
        let cut = if length > LONGEST_LOG { "[the start is cut]\n" } else { "" };
        format!("{cut}{}", String::from_utf8_lossy(&end[..count]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_that_ended_first_is_forgotten_first() {
        let jobs = Jobs::default();
        let begin = |id: &str| jobs.begin(id, "main", String::new(), "/dev/null".as_ref());
        begin("server");
        for id in (0..MOST_ENDED).map(|number| number.to_string()) {
            begin(&id);
            jobs.end(&id, "exit 0".into());
        }

        jobs.end("server", "exit 1".into());

        assert_eq!(jobs.list().len(), MOST_ENDED);
        assert_eq!(jobs.list()[0].id, "server");
        assert_eq!(jobs.log("0"), None);
    }
}
