//! Real commands in real sandboxes, at every level that this machine has.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use super::*;
use crate::util::process::Group;

/// A home with a key, a project, and a folder that is neither.
struct World {
    folder: tempfile::TempDir,
    kernel: Kernel,
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = crate::util::disk::remove_folder(self.folder.path());
    }
}

/// One world for each level, and one that stands for an older kernel in a container.
fn worlds() -> Vec<World> {
    let mut kernels = Vec::from_iter(Kernel::find(true).ok().filter(|kernel| kernel.namespaces));
    match Kernel::find(false) {
        Ok(full) => kernels.extend([full, Kernel { signals: false, sockets: false, ..full }]),
        Err(why) => eprintln!("Landlock is not tested: {why}"),
    }
    assert!(!kernels.is_empty(), "{:?}", Kernel::find(true));
    kernels.into_iter().map(World::new).collect()
}

impl World {
    fn new(kernel: Kernel) -> Self {
        let world = Self { folder: tempfile::tempdir().unwrap(), kernel };
        let files = [
            ("home/.ssh/id", "private key"),
            ("home/.netrc", "private password"),
            ("home/data/scratch/.keep", ""),
            ("other/file", "other"),
            ("project/.gitignore", "target/\n"),
            ("project/config/.env", "private setting"),
            ("project/src/main", "source"),
        ];
        for (path, text) in files {
            fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
            fs::write(world.path(path), text).unwrap();
        }
        let mut git = std::process::Command::new("git");
        git.args(["init", "-q"]).env_clear().current_dir(world.path("project"));
        assert!(git.status().unwrap().success());
        world
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(path)
    }

    fn paths(&self, paths: &[&str]) -> Vec<PathBuf> {
        paths.iter().map(|path| self.path(path)).collect()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn sandbox(&self, spec: Spec) -> Sandbox {
        let home = self.path("home");
        let scratch = self.path("home/data/scratch");
        Sandbox::on(self.kernel, Spec { home, scratch, ..spec }).unwrap()
    }

    fn read_only(&self) -> Sandbox {
        self.sandbox(Spec { throwaway: Some(self.path("project")), ..Spec::default() })
    }

    fn start(&self, sandbox: &Sandbox, script: &str, network: bool) -> Group {
        let shell = Path::new("bash");
        let project = self.path("project");
        let mut command = sandbox.command(shell, &project, network, &Secrets::default()).unwrap();
        command.args(["-ec", &format!("exec 2>&1; {script}")]).env("HOME", self.path("home"));
        Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::inherit()))
            .unwrap()
    }

    async fn run(&self, sandbox: &Sandbox, script: &str, network: bool) -> (Option<i32>, String) {
        let mut group = self.start(sandbox, script, network);
        let output = rest(&mut group.child.stdout.take().unwrap()).await;
        (group.child.wait().await.unwrap().code(), output)
    }

    async fn works(&self, sandbox: &Sandbox, script: &str) -> String {
        let (code, output) = self.run(sandbox, script, false).await;
        assert_eq!(code, Some(0), "{script}: {output} on {:?}", self.kernel);
        output
    }

    async fn fails(&self, sandbox: &Sandbox, scripts: &[&str]) {
        for script in scripts {
            let (code, output) = self.run(sandbox, script, false).await;
            assert!(
                matches!(code, Some(1..126 | 128)),
                "{script}: {code:?} {output} on {:?}",
                self.kernel
            );
            assert!(!output.contains("private"), "{script}: {output} on {:?}", self.kernel);
        }
    }
}

async fn rest(output: &mut tokio::process::ChildStdout) -> String {
    let mut text = String::new();
    tokio::io::AsyncReadExt::read_to_string(output, &mut text).await.unwrap();
    text
}

async fn wait_for_a_byte(output: &mut tokio::process::ChildStdout) {
    tokio::io::AsyncReadExt::read_u8(output).await.unwrap();
}

/// Everyday work on files, which must behave the same whoever carries it out.
const CHORES: &str = r#"
mkdir -p new/deep; echo one > new/a; echo two >> new/a; mv new/a new/deep/b; ln new/deep/b new/c
ln -s deep/b new/d; echo three >> new/d; sed -i s/one/1/ new/c; cp -a new/deep new/copy
chmod 750 new/c; touch -d @1000 new/c; truncate -s 3 new/copy/b; mkfifo new/pipe
(umask 077; echo > new/own); echo moved > $TMPDIR/m; mv $TMPDIR/m new/m
test -w .; test -w new/c; tar cf $TMPDIR/t new; rm -r new; tar xf $TMPDIR/t
cat new/c new/copy/b new/m <(echo) > /dev/stdout; stat -c '%a %Y' new/c; stat -c %a new/own"#;
const CHORES_DONE: &str = "1\ntwo\nthree\nonemoved\n\n750 1000\n600\n";

#[tokio::test]
async fn a_writable_project_takes_all_but_its_protected_paths() {
    for world in worlds() {
        let sandbox = world.sandbox(Spec {
            writable: world.paths(&["project"]),
            protected: world.paths(&["project/.git", "project/.claude", "project/src/.envrc"]),
            unreadable: world.paths(&["project/config/.env"]),
            ..Spec::default()
        });
        assert_eq!(world.works(&sandbox, CHORES).await, CHORES_DONE);
        assert_eq!(world.read("project/new/m"), "moved\n");
        let attempts = [
            "echo x > .git/config",
            "echo x > .git/new",
            "mv .git git",
            "chmod 700 .git/HEAD",
            "ln .git/config linked",
            "mkdir .claude",
            "mkdir /proc/self/cwd/.claude",
            "mkdir /proc/thread-self/../../cwd/.claude",
            "ln -s new .claude",
            "mv new .claude",
            "ln -s .claude dangling; echo x > dangling",
            "echo x > src/.envrc",
            "mv src old",
            "cat config/.env",
            "mv config open",
            "echo x > ../other/file",
            "chmod 600 ../other/file",
            "touch ../other/file",
        ];
        world.fails(&sandbox, &attempts).await;
        assert!(!world.path("project/.claude").exists());
    }
}

#[tokio::test]
async fn a_writable_path_need_not_exist_and_cannot_be_widened() {
    for world in worlds() {
        let writable =
            world.paths(&["project/out/a", "project/NOTES", "project/link", "project/src/main"]);
        let sandbox = world.sandbox(Spec { writable, ..Spec::default() });
        world.works(&sandbox, "true").await;
        assert!(!world.path("project/out").exists());
        let script =
            format!("echo n > NOTES; echo m > src/main; mkdir -p out/a; cd out/a; {CHORES}");
        assert_eq!(world.works(&sandbox, &script).await, CHORES_DONE);
        assert_eq!(world.read("project/NOTES") + &world.read("project/src/main"), "n\nm\n");
        world.fails(&sandbox, &["echo x > out/b", "echo x > src/new", "ln -s ../other link"]).await;

        std::os::unix::fs::symlink("../other", world.path("project/link")).unwrap();
        world.fails(&sandbox, &["echo x > link/file"]).await;
    }
}

#[tokio::test]
async fn a_read_only_agent_builds_and_reads_what_it_wrote() {
    for world in worlds() {
        let sandbox = world.read_only();
        world.works(&sandbox, "mkdir -p target/debug; echo report > target/debug/out").await;
        assert_eq!(world.works(&sandbox, "cat target/debug/out").await, "report\n");
        let report = sandbox.view(&world.path("project/target/debug/out"));
        assert_eq!(fs::read_to_string(report).unwrap(), "report\n");
        world.fails(&sandbox, &["cat ~/.ssh/id", "cat ~/.netrc", "ln ~/.netrc $TMPDIR/n"]).await;
    }
}

#[tokio::test]
async fn a_layer_keeps_writes_and_shows_later_changes_to_its_source() {
    for world in worlds().iter().filter(|world| world.kernel.namespaces) {
        let sandbox = world.read_only();
        assert_eq!(world.works(&sandbox, CHORES).await, CHORES_DONE);
        let script =
            "rm -r config; mkdir -p target/a; ln -s ~/.netrc key; git status; echo x > src/x";
        world.works(&sandbox, script).await;
        let changed = ["config", "key", "new", "src/x", "target"];
        assert_eq!(sandbox.discarded(), changed.map(|path| world.path("project").join(path)));
        assert!(!world.path("project/new").exists());
        for gone in ["project/config", "project/config/.env", "project/key"] {
            assert!(!sandbox.view(&world.path(gone)).exists(), "{gone}");
        }
        assert_eq!(sandbox.view(&world.path("project/src/main")), world.path("project/src/main"));

        fs::write(world.path("project/src/later"), "later").unwrap();
        assert_eq!(world.works(&world.read_only(), "cat src/later src/x").await, "laterx\n");
    }
}

#[tokio::test]
async fn a_folder_shown_elsewhere_is_not_at_risk() {
    for world in worlds().iter().filter(|world| world.kernel.namespaces) {
        let point = world.path("project/odd, name: here");
        let source = world.path("other");
        let layers = vec![Overlay { source, ..Overlay::in_place(point.clone()) }];
        let writable = world.paths(&["project"]);
        let protected = world.paths(&["project/.claude"]);
        let sandbox = world.sandbox(Spec { writable, protected, layers, ..Spec::default() });
        assert_eq!(sandbox.view(&point.join("file")), world.path("other/file"));
        world.works(&sandbox, "cd odd*; echo ' changed' >> file").await;
        assert_eq!(
            fs::read_to_string(sandbox.view(&point.join("file"))).unwrap(),
            "other changed\n"
        );
        assert_eq!(world.read("other/file"), "other");
        assert!(!point.join("file").exists());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_of_one_agent_can_overlap() {
    for world in worlds() {
        let sandbox = world.read_only();
        world.works(&sandbox, "mkdir target").await;
        let scripts: Vec<_> = (0..12).map(|n| format!("echo {n} > target/{n}")).collect();
        futures::future::join_all(scripts.iter().map(|script| world.works(&sandbox, script))).await;
        assert_eq!(world.works(&sandbox, "cat target/* | wc -l").await, "12\n");
    }
}

#[tokio::test]
async fn nothing_outlives_the_command_or_its_group() {
    for world in worlds() {
        let sandbox = world.read_only();
        // The output ends only when every process that holds it has.
        assert_eq!(world.run(&sandbox, "setsid -f sleep 1000; exit 7", false).await.0, Some(7));
        let mut group =
            world.start(&sandbox, "setsid -f sh -c 'echo; sleep 1000'; sleep 1000", false);
        let mut output = group.child.stdout.take().unwrap();
        wait_for_a_byte(&mut output).await;
        drop(group);
        assert_eq!(rest(&mut output).await, "");
    }
}

#[tokio::test]
async fn a_command_reaches_its_own_processes_only() {
    for world in worlds() {
        let sandbox = world.read_only();
        let mut bystander = tokio::process::Command::new("sleep");
        let mut bystander = bystander.arg("1000").kill_on_drop(true).spawn().unwrap();
        let id = bystander.id().unwrap();
        let kill = format!("kill {id}");
        let environment = format!("cat /proc/{id}/environ");
        world.fails(&sandbox, &[&kill, &environment, "cat /proc/$PPID/environ"]).await;
        assert!(bystander.try_wait().unwrap().is_none());
        world
            .works(&sandbox, "sleep 1000 & kill $!; timeout 0.01 sleep 1000 || test $? = 124")
            .await;
        assert_eq!(world.run(&sandbox, "kill -9 $$", false).await.0, Some(137));
    }
}

fn python(code: &str) -> String {
    format!("python3 -c 'from socket import *; import os; {code}'")
}

#[tokio::test]
async fn the_hosts_sockets_are_out_of_reach_unless_asked_for() {
    for world in worlds() {
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let tcp = format!("echo > /dev/tcp/127.0.0.1/{}", port.local_addr().unwrap().port());
        let _sockets = ["other/closed", "other/open"]
            .map(|path| UnixListener::bind(world.path(path)).unwrap());
        let unix = |name: &str| python(&format!("socket(AF_UNIX).connect(\"../other/{name}\")"));
        let sandbox =
            world.sandbox(Spec { sockets: world.paths(&["other/open"]), ..Spec::default() });
        world.fails(&sandbox, &[&tcp, &unix("closed")]).await;
        assert_eq!(world.run(&sandbox, &tcp, true).await.0, Some(0));
        assert_eq!(world.run(&sandbox, &unix("closed"), true).await.0, Some(1));
        if world.kernel.sockets {
            world.works(&sandbox, &unix("open")).await;
            for server in [
                "create_server((\"\", 0))",
                "create_server(os.environ[\"TMPDIR\"] + \"/s\", family=AF_UNIX)",
            ] {
                let code = format!("s = {server}; socket(s.family).connect(s.getsockname())");
                world.works(&sandbox, &python(&code)).await;
            }
        }
    }
}

#[tokio::test]
async fn namespaces_hold_without_a_broker() {
    for mut world in worlds().into_iter().filter(|world| world.kernel.namespaces) {
        world.kernel = Kernel { broker: false, sockets: false, ..world.kernel };
        let _socket = UnixListener::bind(world.path("other/socket")).unwrap();
        let writable = world.paths(&["project"]);
        let protected = world.paths(&["project/.git", "project/.claude"]);
        let sandbox = world.sandbox(Spec { writable, protected, ..Spec::default() });
        assert_eq!(world.works(&sandbox, CHORES).await, CHORES_DONE);
        let connect = python("socket(AF_UNIX).connect(\"../other/socket\")");
        world.fails(&sandbox, &[&connect, "echo x > .git/config", "touch ../other/file"]).await;
    }
}
