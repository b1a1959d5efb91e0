//! A Temporal server on loopback, a remote, a clone of it, and workers.

use std::cell::Cell;
use std::fs::File;
use std::net::TcpListener;
use std::process::{Child, Stdio};

use crate::support::*;

const LOG: &str = "~/temporal.log";

pub struct Rig {
    /// The user's clone. Its `origin` is the remote.
    pub project: Project,
    address: String,
    temporal: Child,
    workers: Cell<usize>,
}

impl Rig {
    pub fn new(items: impl AsRef<[u8]>) -> Self {
        let project = Project::new();
        project.write("~/items", items).write("shared.txt", "start\n").commit("Add a file");
        project.sh("git clone -q --bare . ../remote.git; git remote add origin ../remote.git");
        let (address, temporal) = start_temporal(&project);
        let mut rig = Self { project, address, temporal, workers: Cell::new(0) };
        wait_until("Temporal is up", || {
            // It picks its ports before it binds them, so another test can take one first.
            if rig.temporal.try_wait().unwrap().is_some() {
                (rig.address, rig.temporal) = start_temporal(&rig.project);
            }
            rig.temporal(&["workflow", "count"]).is_some()
        });
        rig
    }

    /// What a command of Temporal's own program prints, if it succeeds.
    pub fn temporal(&self, arguments: &[&str]) -> Option<String> {
        let mut command = self.project.command("temporal");
        let output = command.args(arguments).args(["--address", &self.address]).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    /// The program, with no key.
    pub fn fleet(&self) -> Deputize {
        self.project.offline().env("TEMPORAL_ADDRESS", &self.address)
    }

    /// A worker with a home and a folder of its own, under `worker-N` in the scratch folder.
    pub fn worker(&self, model: &Server) -> Running {
        self.workers.set(self.workers.get() + 1);
        self.worker_in(self.workers.get(), model)
    }

    pub fn worker_in(&self, number: usize, model: &Server) -> Running {
        let home = self.project.scratch.join(format!("worker-{number}"));
        std::fs::create_dir_all(&home).unwrap();
        let command = self.fleet().anthropic(model).env("HOME", &home).cwd(&home);
        let flags = ["--remote", "../remote.git", "--dir", "work", "--max-parallel", "4"];
        let worker = command.args(&["worker"]).spawn(&flags);
        worker.wait_for("takes items");
        worker
    }

    /// The command, in which later flags replace the usual ones.
    pub fn map(&self) -> Deputize {
        let [items, out] = ["~/items", "~/out"].map(|name| self.project.path(name));
        self.fleet().args(&["map", "--agent", "general-purpose", "-p", "Do <{item}>"]).args(&[
            "--items",
            items.to_str().unwrap(),
            "--out",
            out.to_str().unwrap(),
        ])
    }

    /// The out file's whole lines, by item.
    pub fn lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.project.path("~/out")).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let mut lines: Vec<Value> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
        lines.sort_by_cached_key(|line| line["item"].to_string());
        lines
    }

    pub fn statuses(&self) -> Vec<String> {
        self.lines().iter().map(|line| text(&line["status"])).collect()
    }

    /// Runs git in the remote.
    pub fn remote(&self, arguments: &[&str]) -> String {
        self.project.git(&[&["-C", "../remote.git"], arguments].concat())
    }

    /// Asserts that the remote has the branches that the out file names, and no others.
    #[track_caller]
    pub fn assert_branches(&self, count: usize) {
        let mut named: Vec<_> = self.lines().iter().filter_map(branch).collect();
        named.push("main".into());
        named.sort();
        let pushed = self.remote(&["for-each-ref", "--format=%(refname:short)"]);
        assert_eq!(Vec::from_iter(pushed.lines()), named);
        assert_eq!(named.len(), count + 1);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.temporal.kill();
        let _ = self.temporal.wait();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.project.path(LOG)).unwrap_or_default();
            log.lines().rev().take(20).for_each(|line| eprintln!("temporal, latest first: {line}"));
        }
    }
}

/// The server, and its address.
fn start_temporal(project: &Project) -> (String, Child) {
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let log = File::create(project.path(LOG)).unwrap();
    let server = (project.command("temporal").stdout(Stdio::null()).stderr(log))
        .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
        .args(["--port", &free.port().to_string()])
        // A database in memory is lost with its connection, which a cancelled call can close.
        .arg("--db-filename")
        .arg(project.scratch.join(format!("temporal-{}.db", free.port())))
        .args(["--sqlite-pragma", "synchronous=OFF"])
        .spawn()
        .expect("`temporal` on PATH; .ci/steps/fleet.sh installs it");
    (free.to_string(), server)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

pub fn branch(line: &Value) -> Option<String> {
    line["receipt"]["worktree"]["branch"].as_str().map(String::from)
}

pub fn item_of(request: &Request) -> &str {
    request.first_user_text.split_once("Do <").unwrap().1.split_once('>').unwrap().0
}

/// Writes the item to a file that is named after it, and then reports.
pub fn write_item(request: &Request) -> Reply {
    let item = item_of(request);
    match request.turn {
        0 => Reply::call("Write", json!({"file_path": format!("{item}.txt"), "content": item})),
        _ => Reply::text(format!("wrote {item}")),
    }
}
