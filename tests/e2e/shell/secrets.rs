//! Secrets in the environment and in tools' settings. Every value here is made up.

use super::*;

/// Each variable, with `«»` around what is secret in it.
const SECRET: [(&str, &str); 11] = [
    ("GITHUB_TOKEN", "«made-up-token-0001»"),
    ("AWS_SECRET_ACCESS_KEY", "«made/up+secret/0002»"),
    ("DATABASE_URL", "postgres://app:«hunter2»@db.invalid/app"),
    ("PGPASSWORD", "«quo\"te\\0003»"),
    ("SLACK_WEBHOOK_URL", "https://hooks.invalid/«T0004/B0004»"),
    ("CONNECTION", "Server=db;Password=«made-up-0005»;Pooling=true"),
    ("DEPLOY", "-----BEGIN PRIVATE KEY-----\n«bWFkZS11cC0wMDA2bWFkZQ»\n-----END PRIVATE KEY-----"),
    ("UNNAMED", "«q7Zk2Lp9Xw4Rt8Bn3Vc6Hj1Md»"),
    ("HTTPS_PROXY", "http://me:«made-up-0007»@proxy.invalid:3128"),
    ("PIP_INDEX_URL", "https://me:«made-up-0008»@mirror.invalid/simple"),
    ("MAVEN_OPTS", "-Dhttps.proxyPassword=«made-up-0009» -Xmx1g"),
];

const PLAIN: [(&str, &str); 12] = [
    ("NO_PROXY", "127.0.0.1,localhost"),
    ("GOPROXY", "https://mirror.invalid/go,direct"),
    ("npm_config_registry", "https://auth.mirror.invalid:8443/npm/"),
    ("npm_config_always_auth", "true"),
    ("NODE_EXTRA_CA_CERTS", "/etc/company/ca.pem"),
    ("RUSTUP_TOOLCHAIN", "stable-x86_64-unknown-linux-gnu"),
    ("ASDF_NODEJS_VERSION", "22.1.0"),
    ("GIT_AUTHOR_NAME", "Ada Lovelace"),
    ("GITHUB_SHA", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
    ("TOKENIZERS_PARALLELISM", "false"),
    ("VAULT_TOKEN_FILE", "/run/vault/token"),
    ("REDIS_URL", "redis://cache.invalid:6379/0"),
];

fn whole(marked: &str) -> String {
    marked.replace(['«', '»'], "")
}

fn secret_in(marked: &str) -> &str {
    marked.split(['«', '»']).nth(1).unwrap()
}

fn with_secrets(project: &Project) -> Deputize {
    let variables = SECRET.iter().chain(&PLAIN);
    variables.fold(project.offline(), |program, (name, value)| program.env(name, whole(value)))
}

/// Asserts that neither the model, the output nor the program's own files have `secret`.
#[track_caller]
fn assert_kept(project: &Project, tried: &Tried, secret: &str) {
    assert_lacks(tried.request.all_text() + &tried.run.stdout + &tried.run.stderr, secret);
    let in_json = json!(secret).to_string();
    let mut grep = project.command("grep");
    grep.args(["-rlF", "-e", secret, "-e", in_json.trim_matches('"')])
        .arg(project.path("~/.local"));
    assert_eq!(String::from_utf8_lossy(&grep.output().unwrap().stdout), "", "{secret}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_confined_command_gets_what_builds_need_and_no_secret() {
    for level in ["", "landlock"] {
        let project = Project::new();
        let program = with_secrets(&project).env("DEPUTIZE_SANDBOX", level);
        let calls = [Reply::bash("env"), Reply::bash("echo ${GITHUB_TOKEN-unset}")];
        let tried = attempt(program, &["--agent", "Verifier"], &calls);
        let seen = &tried.results[0].text;
        assert_lacks(seen, "[masked key]");
        for (_, value) in SECRET {
            assert_kept(&project, &tried, secret_in(value));
        }
        for (name, value) in PLAIN {
            assert_has(seen, &format!("{name}={value}"));
        }
        assert_has(seen, "HTTPS_PROXY=http://proxy.invalid:3128");
        assert_has(seen, "PIP_INDEX_URL=https://mirror.invalid/simple");
        assert_has(seen, "MAVEN_OPTS=-Dhttps.proxyPassword= -Xmx1g");
        assert_has(&tried.results[1].text, "unset\nA confined command does not get the secret");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_config_names_exceptions_and_the_network_brings_the_proxys_login() {
    let project = Project::new();
    project.config("sandbox.env = ['PGPASSWORD']").write(".npmrc", "//a/:_authToken=${UNNAMED}");
    let command = "echo ${#PGPASSWORD} ${GITHUB_TOKEN-unset} \"[${UNNAMED-unset}]\" $HTTPS_PROXY";
    let call = Reply::call("Bash", json!({"command": command, "network": true}));
    let tried = attempt(with_secrets(&project).args(&["--agent", "Verifier"]), BYPASS, &[call]);
    assert_has(&tried.results[0].text, "11 unset [] http://me:[masked key]@proxy.invalid:3128");
}

#[test]
fn an_unconfined_command_gets_them_and_they_are_masked_wherever_they_surface() {
    let project = Project::new();
    let hook = |command: &str| json!([{"hooks": [{"command": command}]}]);
    let hooks =
        json!({"SessionStart": hook("env"), "PostToolUse": hook("echo $UNNAMED >&2; false")});
    project.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
    let calls = [
        Reply::bash("env | tee seen"),
        read("seen"),
        Reply::call("Grep", json!({"pattern": "."})),
        Reply::bash("for n in $(seq 9000); do printf \"$UNNAMED\"; done | tee long; env"),
        read("long"),
        Reply::bash("cat ~/.local/share/deputize/tmp/*/main/logs/* > logged"),
    ];
    let check = ["--check", "test -e once || { touch once; env; false; }"];
    let tried = attempt(with_secrets(&project).args(&check), BYPASS, &calls);
    assert_has(tried.request.all_text(), "failed. Fix the cause");
    for (name, value) in SECRET {
        assert_has(project.read("seen"), &format!("{name}={}", whole(value)));
        assert_lacks(project.read("logged"), secret_in(value));
        assert_kept(&project, &tried, secret_in(value));
    }
    assert_eq!(project.read("logged").matches("[masked key]").count(), 9000 + SECRET.len());
    assert_lacks(tried.request.all_text(), "q7Z");
}

#[test]
fn tokens_in_the_settings_of_tools_are_masked() {
    let files = [
        ("~/.npmrc", "//npm.invalid/:_authToken=«made-up-1001»\r\n"),
        ("~/.m2/settings.xml", "<server>\n<password>«made-up-1002»</password>\n</server>"),
        ("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:«made-up-1003»@pip.invalid\n"),
        ("~/.gradle/gradle.properties", "nexusUser=me\nnexusPassword=«made-up-1004»\n"),
        ("~/.gitconfig", "[url \"https://me:«made-up-1005»@git.invalid/\"]\ninsteadOf = work:\n"),
        ("~/.netrc", "machine git.invalid login me password «made-up-1006»\n"),
    ];
    let project = Project::new();
    for (path, text) in files {
        project.write(path, whole(text));
    }
    let tried = run_each(&project, &[&format!("cat {}", files.map(|(path, _)| path).join(" "))]);
    assert_eq!(tried.results[0].text.matches("[masked key]").count(), files.len());
    for (_, text) in files {
        assert_kept(&project, &tried, secret_in(text));
    }
}

#[test]
fn secrets_in_the_projects_own_settings_are_masked_and_its_words_are_not() {
    let files = [
        (".env", "DEBUG=1\r\nSTRIPE_KEY=«madeup2001madeup2001» # live\r\n"),
        (".env.local", "export SECRET_KEY_BASE=\"«2002abcdef2002abcdef»\"\n"),
        ("prod.env", "DATABASE_URL=postgres://app:«made-up-pass»@db.invalid/app\n"),
        (".envrc", "export DB_PASSWORD='«shop_development»'\n"),
        (".env.keys", "PEM=\"-----BEGIN-----\n«bWFkZS11cC0yMDA1bWFkZQ»\n-----END-----\"\n"),
        (".npmrc", "//npm.invalid/:_authToken=«madeup2003madeup2003»\n"),
    ];
    let project = Project::new();
    for (path, text) in files {
        project.write(path, whole(text));
    }
    let header = "AUTHORIZATION: basic bWFkZS11cDoyMDA0bWFkZQ";
    project.git(&["config", "http.https://git.invalid/.extraheader", header]);
    let plain = "API_KEY=your-key-here\ndatabase: shop_development";
    project.write(".env.example", plain);
    let all = format!("cat {} .git/config", files.map(|(path, _)| path).join(" "));

    let tried = run_each(&project, &[&all, "cat .env.example", "cut -d= -f2 .env"]);

    assert_eq!(tried.results[0].text.matches("[masked key]").count(), files.len() + 1);
    for (_, text) in files {
        assert_lacks(&tried.results[0].text, secret_in(text));
    }
    assert_eq!(tried.results[1].text, plain);
    assert_kept(&project, &tried, secret_in(files[0].1));
}

#[test]
fn a_placeholder_harms_nothing() {
    let project = Project::new();
    let path = format!("/opt/lm-studio/bin:{}", std::env::var("PATH").unwrap());
    let program = project.offline().env("OPENAI_API_KEY", "lm-studio").env("PATH", &path);
    let program = program.env("POSTGRES_PASSWORD", "postgres").env("APP_SECRET", "completed");
    let command = "echo $PATH POSTGRES_PASSWORD=postgres completed";
    let tried = attempt(program, BYPASS, &[Reply::bash(command)]);
    assert_eq!(tried.results[0].text, format!("{path} POSTGRES_PASSWORD=postgres completed"));
}

#[test]
fn no_command_puts_the_mask_in_a_secrets_place_unnoticed() {
    let project = Project::new();
    project.write(".env", "GITHUB_TOKEN=made-up-token-0001\n");
    let masked = "GITHUB_TOKEN=[masked key]\nA=1\n";
    let calls = [
        Reply::bash(&format!("cat > .env <<'EOF'\n{masked}EOF")),
        Reply::call("Write", json!({"file_path": ".env.new", "content": masked})),
    ];
    let tried = attempt(with_secrets(&project), BYPASS, &calls);
    assert_has(&tried.results[0].text, "stands for a secret");
    assert_eq!(project.read(".env"), "GITHUB_TOKEN=made-up-token-0001\n");
    assert_has(&tried.results[1].text, "not the secret");
    assert_has(tried.run.json()["agents"][0]["warnings"].to_string(), "into .env.new");
}
