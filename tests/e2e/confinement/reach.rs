//! What a confined command can read, connect to and signal.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use super::*;

fn python(code: &str) -> String {
    format!("python3 -c 'from socket import *; import os; {code}'")
}

fn with_network(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command, "network": true}))
}

#[test]
fn the_network_is_off_until_it_is_asked_for_and_allowed() {
    in_every_world(|world| {
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), udp_listener());
        tcp.set_nonblocking(true).unwrap();
        let (stream, datagram) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap());
        let script = format!(
            "echo > /dev/udp/127.0.0.1/{}; echo > /dev/tcp/127.0.0.1/{}",
            datagram.port(),
            stream.port()
        );
        let arrived = || [tcp.accept().is_ok(), udp.recv(&mut [0; 8]).is_ok()];

        let tried = work(world, "reader", BYPASS, &[Reply::bash(&script)]);
        tried.assert_worked(&[false]);
        assert_has(&tried.results[0].text, "`network: true`");
        assert_eq!(work(world, "reader", &[], &[with_network(&script)]).refused(), [true]);
        assert_eq!(arrived(), [false; 2]);

        work(world, "reader", BYPASS, &[with_network(&script)]).assert_worked(&[true]);
        assert_eq!(arrived(), [true; 2]);
    });
}

fn udp_listener() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

#[test]
fn a_command_reaches_its_own_servers_and_the_listed_sockets_only() {
    in_every_world(|world| {
        let project = &world.project;
        project.config("sandbox.sockets = ['~/open']");
        let _listeners = ["~/open", "~/closed", "inside"]
            .map(|path| UnixListener::bind(project.path(path)).unwrap());
        let connect = |path| python(&format!("socket(AF_UNIX).connect({:?})", project.path(path)));
        let serve = |address| {
            let server = format!("s = create_server({address})");
            python(&format!("{server}; socket(s.family).connect(s.getsockname())"))
        };
        let calls = [
            Reply::bash(&connect("~/open")),
            Reply::bash(&serve("(\"127.0.0.1\", 0)")),
            Reply::bash(&serve("os.environ[\"TMPDIR\"] + \"/s\", family=AF_UNIX")),
            Reply::bash(&connect("~/closed")),
            Reply::bash(&connect("inside")),
            with_network(&connect("~/closed")),
        ];

        for agent in ["reader", "forked"] {
            let tried = work(world, agent, BYPASS, &calls);
            tried.assert_worked(&[true, true, true, false, false, false]);
        }
    });
}

#[test]
fn another_process_of_the_same_user_cannot_be_signalled_or_read() {
    in_every_world(|world| {
        let bystander = Deputize::new(world.command("sleep")).spawn(&["1000"]);
        let id = bystander.id();
        let scripts = [format!("kill -9 {id}"), format!("cat /proc/{id}/environ")];

        let tried = work(world, "reader", BYPASS, &scripts.map(|script| Reply::bash(&script)));

        tried.assert_worked(&[false; 2]);
        bystander.signal(rustix::process::Signal::TERM);
        assert_eq!(bystander.wait().code, 143, "it was alive until now");
    });
}

#[test]
fn no_process_outlives_its_command_or_a_killed_program() {
    in_every_world(|world| {
        world.project.config("sandbox.writable = ['~/shared']").write("~/shared/lock", "");
        let lock = std::fs::File::open(world.project.path("~/shared/lock")).unwrap();
        let is_free = || lock.try_lock().is_ok() && lock.unlock().is_ok();
        let daemon = "cd ~/shared; setsid --fork flock lock sh -c 'touch held; sleep 1000'; \
                      until rm held; do sleep 0.05; done";

        work(world, "reader", BYPASS, &[Reply::bash(daemon)]).assert_worked(&[true]);
        wait_until("the daemon is gone", is_free);

        let model = Server::script([Reply::bash(&format!("{daemon}; touch ready; sleep 1000"))]);
        let program = world.program().anthropic(&model).args(BYPASS);
        let running = program.spawn(&["-p", "go", "--agent", "reader"]);
        wait_until("the daemon runs", || world.project.exists("~/shared/ready"));
        assert!(!is_free());
        running.kill();
        wait_until("the daemon is gone", is_free);
    });
}

#[test]
fn credentials_and_denied_files_cannot_be_read() {
    in_every_world(|world| {
        let project = &world.project;
        project.config("permissions.deny = ['Read(.env)']").write("open", "PLAIN");
        project.write("show.sh", "cat \"$(echo \"$1\" | tr _ .)\"").write(".gitignore", ".env\n");
        let secrets = ["~/.ssh/id", "~/.netrc", "~/.local/share/deputize/keys.json", ".env"];
        secrets.iter().for_each(|path| _ = project.write(path, r#"{"lab": "SWORDFISH"}"#));
        // The script keeps the name from the rules, so that only the kernel can refuse.
        let show = |path: &str| {
            let folder = project.path(path).parent().unwrap().to_owned();
            let name = path.rsplit('/').next().unwrap().replace('.', "_");
            let script = project.path("show.sh");
            Reply::bash(&format!("cd '{}' && sh '{}' {name}", folder.display(), script.display()))
        };
        let mut calls = secrets.map(show).to_vec();
        calls.extend([read("~/.ssh/id"), show("open")]);

        for agent in ["reader", "forked", "scribe"] {
            let tried = work(world, agent, BYPASS, &calls);
            tried.assert_worked(&[false, false, false, false, false, true]);
            assert_eq!(tried.refused(), [false, false, false, false, true, false]);
            assert_lacks(tried.request.all_text(), "SWORDFISH");
        }
    });
}

#[test]
fn a_settings_file_is_shown_without_its_token() {
    in_every_world(|world| {
        let project = &world.project;
        project.write("~/.npmrc", "fund=false\n//r.example/:_authToken=SWORDFISH1\n");
        // Reversed, so that masking the output cannot hide a leak.
        project.write("show.sh", "rev ~/.npmrc");

        let shown = work(world, "reader", &[], &[Reply::bash("sh show.sh")]).results.remove(0).text;

        assert_eq!(shown.contains("eslaf=dnuf"), world.has_layers(), "{shown}");
        assert_lacks(shown, "HSIFDROWS");
    });
}
