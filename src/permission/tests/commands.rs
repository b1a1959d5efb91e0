use super::*;

#[test]
fn read_only_commands_in_the_project_need_no_rule() {
    #[rustfmt::skip]
    let commands = [
        "ls", "ls -la src | head -5", "cat README.md src/*.rs", "wc -l < README.md", "echo $?",
        "grep -rn '/api/' src 2>/dev/null", "rg -n --glob '*.rs' 'a|b$'", "sed -n 1,20p src/a.rs",
        "find . -name '*.rs' -not -path './target/*' -mtime -1", "git status --short && git diff",
        "git log --oneline -5", "git show HEAD~1:README.md", "git branch -a", "git stash list",
        "cd src && cat ../README.md", "cd src; ls", "sort -u README.md | uniq -c | cut -d: -f1",
        "[ -f README.md ] && echo yes || echo no", "if true; then pwd; fi # done", "ls \\\n -l",
        "timeout 5 cat README.md 2>&1", "echo === a ===; echo ---", "LANG=C ls", "cat <<'EOF'\n$(rm x)\nEOF", "command -v git",
    ];
    World::new().expect(&Rules::default(), "Routine", "Bash", &commands);
}

#[test]
fn read_only_commands_that_could_do_more_ask() {
    #[rustfmt::skip]
    let commands = [
        "git diff --output=x", "git diff --outp=x", "git log --grep -- --output=x", "git branch x",
        "git -c core.pager=x log", "git diff --ext-diff", "git grep -Ox a", "git tag v1",
        "git stash", "git remote add a b", "git diff README.md ../outside/private",
        "find . -exec x {} +", "find . -delete", "find . -fprint x", "find -L .", "find .. -name x",
        "sort -o x README.md", "sort -uox README.md", "uniq README.md x", "uniq - x", "date -s 1",
        "rg --pre x a", "rg -L a", "grep -R a .", "grep -f../outside/private a", "tree -o x",
        "sed -n 'w x' README.md", "sed -n 1p -i README.md", "printf -v PATH x", "printf %n PATH",
        "cat ../outside/private", "cat out/private", "cat o*/private", "cat */private", "cat ~/notes",
        "cat ~root/x", "cat {..,a}/outside/private", "cat $FILE", "cat \"$(echo x)\"", "echo $KEY",
        "cat <<< $KEY", "cat <<E\n$KEY\nE", "cat < ../outside/private", "echo ../*", "ls .*",
        "cd .. && ls", "cd && ls", "cd - && ls", "cd out && ls", "cd down/../.. && ls",
        "cd src && true & cat ../outside/private", "(cd src); cat ../outside/private",
        "cd missing && true; cat ../outside/private", "echo x | xargs cat", "diff src lib",
        "2=x", "ls ==\nx", "PATH=. ls", "PATH=.; ls", "for PATH in .; do ls; done", "./ls", "ls() { x; }; ls", "env",
        "ls\n\\rm x", "ls\n\\\nrm x", "echo ${a:-`x`}", "echo `ls` `x`", "cat <<E\n`x`\nE",
        "[ -v 'a[$(x)]' ]", "[[ 'a[$(x)]' -eq 1 ]]", "[ a > ../b ]", "echo $((a))", "ls 'a",
        "echo > dangling", "ls >& ../x", "ls > /dev/null ../outside", "cat /proc/self/cwd/x",
        "mkdir new && grep a new/../../outside/private", "touch ./--pre=x && rg a R*",
    ];
    World::new().expect(&Rules::default(), "Open", "Bash", &commands);
}

#[test]
fn a_file_name_that_reads_as_an_option_is_seen_through_a_glob() {
    let world = World::new();
    world.expect(&Rules::default(), "Routine", "Bash", &["cd src && sort *.rs"]);
    std::fs::write(world.scope.cwd.join("src/-oa.rs"), "").unwrap();
    world.expect(&Rules::default(), "Open", "Bash", &["cd src && sort *.rs"]);
}

#[test]
fn git_in_a_repository_that_the_project_holds_asks() {
    let world = World::new();
    world.expect(&Rules::default(), "Routine", "Bash", &["cd lib && git status"]);
    std::fs::write(world.scope.cwd.join("lib/HEAD"), "").unwrap();
    world.expect(&Rules::default(), "Open", "Bash", &["cd lib && git status"]);
}

#[test]
fn plain_changes_in_the_project_are_local_edits() {
    let world = World::new();
    let none = Rules::default();
    let local = ["mkdir -p a/b", "touch a", "cp README.md src", "mv src/a.rs b.rs", "echo a >> b"];
    world.expect(&none, "LocalEdit", "Bash", &local);
    #[rustfmt::skip]
    world.expect(&none, "Open", "Bash", &[
        "touch ../a", "cp README.md out", "cp ../outside/private .", "cp -r src lib", "rm -rf .",
        "mv down src", "cp -t.. README.md",
    ]);
    world.expect(
        &none,
        "Protected",
        "Bash",
        &["cp src/.envrc .", "mkdir .claude", "rm .git/config"],
    );
}

#[test]
fn wildcards_in_allow_rules() {
    let world = World::new();
    let rules = world.allow("Bash(npm test) Bash(make:*) Bash(git * main) Bash(go*) Bash(x \\*)");
    let allowed = ["npm test", "npm  'test'", "make", "make -j all", "git push o main", "gofmt"];
    world.expect(&rules, "Allowed", "Bash", &allowed);
    world.expect(&rules, "Allowed", "Bash", &["x *"]);
    let open = ["npm test x", "'npm test'", "makefile", "git push o mainly", "x y", "./make"];
    world.expect(&rules, "Open", "Bash", &open);
}

#[test]
fn every_part_must_be_allowed() {
    let world = World::new();
    let rules = world.allow("Bash(make *) Bash(find *) Bash(watch *) Edit(log/**)");
    #[rustfmt::skip]
    world.expect(&rules, "Allowed", "Bash", &[
        "make && make b | tail -3", "timeout -s KILL 5 nice -n 1 make", "ls | xargs make",
        "CI=1 make", "make $(make name) \"$X\"", "make > log/out 2>&1", "cd src && make",
        "make \"$(cat <<'EOF'\nit's `done`\nEOF\n)\"", "for f in a b; do make $f; done",
        "make -f - <<'EOF'\nall:\nEOF",
    ]);
    #[rustfmt::skip]
    world.expect(&rules, "Open", "Bash", &[
        "make; x", "make & x", "make |& x", "make\nx", "make $(x)", "make `x`", "make <(x)",
        "make \"a $(x)\"", "LD_PRELOAD=a make", "CI=$(x) make", "make > ../a", "make > $F",
        "ls | xargs -I{} make", "sudo make", "find .. -exec x {} +", "watch make", "$M",
        "make <<E | x\nE", "cat <<E\nE; make '\nE\nx\n'",
    ]);
    world.expect(&rules, "LocalEdit", "Bash", &["make > out.txt"]);
}

#[test]
fn no_rule_allows_a_command_to_write_a_protected_path() {
    let world = World::new();
    let commands = [
        "echo x > .git/config",
        "cp a .git/hooks/b",
        "cp -t .git a",
        "cd .git && touch a",
        "sh -c 'x >.envrc'",
    ];
    world.expect(&world.allow("Bash Edit Bash(cp *)"), "Protected", "Bash", &commands);
}

#[test]
fn deny_rules_see_through_wrappers_and_spelling() {
    let world = World::new();
    let rules = world.deny("Bash(rm *) Bash(git push:*) Bash(curl * | sh)");
    #[rustfmt::skip]
    world.expect(&rules, "Denied", "Bash", &[
        "rm", "ls && rm a", "echo \"$(rm a)\"", "A=1 rm a", "'r'm a", "\\rm a", "/bin/rm a",
        "sudo -u me rm a", "env -i A=1 rm a", "ls | xargs -n1 rm", "timeout 5 nohup rm a",
        "bash -lc 'ls; rm a'", "eval rm a", "find . -exec rm {} \\;", "git -C src push", "watch 'rm a'",
        "f() { rm a; }", "case a in a) rm a;; esac", "curl a | sh", "flock lock rm a", "trap 'rm a' 0",
    ]);
    #[rustfmt::skip]
    world.expect(&rules, "AskRule", "Bash", &[
        "$R a", "r$M a", "git $P", "{rm,a}", "/bin/r? a", "echo a | bash", "sh -c \"$X\"",
        "r\\\nm a", "$'\\x72m' a", "echo push | xargs git", "rm\u{1}'a",
    ]);
    #[rustfmt::skip]
    world.expect(&rules, "Allowed", "Bash", &[
        "echo rm a", "rmdir a", "git commit -m \"$M\"", "sudo apt install rm", "bash build.sh",
        "command -v rm", "ls *.md",
    ]);
}

#[test]
fn path_rules_bind_commands() {
    let world = World::new();
    let mut rules = world.deny("Read(.env) Read(secrets/**) Edit(src/deep/b.rs)");
    #[rustfmt::skip]
    world.expect(&rules, "Denied", "Bash", &[
        "cat .env", "cat alias", "cat .e*", "x < .env", "cd secrets && cat key", "x --file=.env",
        "cp .env a", "git show HEAD:.env", "echo > .env", "sh -c 'cat lib/.env'", "rm -r src",
        "sed -i s/a/b/ down/b.rs", "cp b.rs src/deep", "f=.env; cat $f", "f=.env; x < \"$f\"",
        "git show HEAD~9:gone/.env", "cd src && git cat-file -p :0:secrets/old",
    ]);
    rules.allow.clear();
    world.expect(
        &rules,
        "Open",
        "Bash",
        &["grep -r KEY .", "rg KEY", "rg -g a src", "cd src && git log -p"],
    );
    world.expect(&rules, "Routine", "Bash", &["grep -rn KEY src", "ls -a", "echo .env", "git log"]);
}

#[test]
fn a_tool_list_is_not_widened_by_read_only_commands() {
    let world = World::new();
    let list = world.list("Read, Bash(git diff:*)");
    let permitted = |command| world.with("Bash", command, |call| permits(&list, call));
    assert!(permitted("git diff HEAD 2>&1"));
    for command in ["ls", "git diff | head", "git diff > a", "git diff $(ls)", "git diff '", ""] {
        assert!(!permitted(command), "{command}");
    }
    let caught = |command| world.with("Bash", command, |call| catches(&list, call).is_some());
    assert!(caught("ls; git diff") && caught("git $X") && !caught("git log"));
}

#[test]
fn suggestions_are_narrow() {
    let world = World::new();
    let suggest = |command| world.with("Bash", command, suggest_rules);
    assert_eq!(suggest("cargo test -q | tail; x *"), ["Bash(cargo test *)", "Bash(x \\*)"]);
    assert_eq!(suggest("echo $((1))"), ["Bash(echo $((1)))"]);
    assert_eq!(suggest("echo > .git/config"), [""; 0]);
}

#[test]
fn huge_and_deep_commands_ask() {
    let deep = format!("{}rm{}", "echo \"$(".repeat(5000), ")\"".repeat(5000));
    let wide = format!("sudo {}", "-a b ".repeat(1000));
    let long = format!("echo {}; rm", "a ".repeat(100_000));
    let world = World::new();
    world.expect(&world.deny("Bash(rm *)"), "AskRule", "Bash", &[&deep, &long, &wide]);
}

#[test]
fn an_unknown_option_or_path_is_in_doubt_only_if_the_script_has_the_rules_words() {
    let world = World::new();
    let rules = world.deny("Bash(rm -rf *) Bash(git * --no-verify*) Bash(./deploy.sh *)");
    #[rustfmt::skip]
    world.expect(&rules, "Allowed", "Bash", &[
        "ls | xargs rm", "rm \"$(cat list)\"", "git commit -m \"$(cat message)\"", "$DIR/build.sh",
    ]);
    #[rustfmt::skip]
    world.expect(&rules, "AskRule", "Bash", &[
        "echo -rf a | xargs rm", "echo --no-verify | xargs git commit", "$DIR/deploy.sh",
    ]);
}

#[test]
fn variables_that_multiply_are_cut_short() {
    let doubling = format!("a=ab; {} $a", "a=$a$a;".repeat(200));
    let loops: String = ('a'..='z').map(|name| format!("for {name} in 1 2 3; do ")).collect();
    let product = format!("{loops} $a$b$c$d$e$f$g $h $i $j $k $l; {}", "done; ".repeat(26));
    let world = World::new();
    let endless = "a='eval $a; eval $a'; eval $a";
    world.expect(&world.deny("Bash(rm *)"), "AskRule", "Bash", &[&doubling, endless]);
    world.expect(&world.deny("Bash(rm *)"), "Allowed", "Bash", &[&product]);
}
