//! Seeded properties of the readers.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::definition::agent::reader;
use crate::definition::agent::resolve::{LoadOptions, resolve};

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Text made of the pieces that the readers react to.
fn soup() -> impl Strategy<Value = String> {
    const PIECES: &str = "---¦\n¦\n¦\n¦ ¦  ¦\t¦: ¦:¦- ¦[¦]¦{¦}¦(¦)¦\"¦'¦`¦```¦#¦## ¦*¦&a¦|¦>¦,¦é¦日¦\u{a0}¦<!--¦-->¦\
        name¦tools¦disallowedTools¦permission¦model¦mcpServers¦timeout¦color¦Bash¦deny¦a-b¦mcp_¦1e99¦\
        Invocation policy¦When to use¦$¦$0¦$ARGUMENTS[¦!`¦```!\n";
    let piece = proptest::sample::select(PIECES.split('¦').collect::<Vec<_>>());
    proptest::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

fn read(text: &str, name: &str) -> Option<Definition> {
    let nowhere = PathBuf::from("/nowhere");
    let [cwd, root, home, config, data] = [(); 5].map(|()| nowhere.clone());
    let context = LoadOptions::new(
        &Places {
            cwd,
            root,
            home,
            config,
            data,
            managed: Default::default(),
            plugin_dirs: Vec::new(),
        },
        false,
        &[],
    );
    let mut agent =
        reader::read_text(text, Path::new(name), Format::Claude, Source::Project).ok()??;
    resolve(&mut agent, &context);
    Some(agent)
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn no_text_makes_a_reader_panic(header in soup(), body in soup()) {
        read(&format!("---\nname: a\n{header}\n---\n{body}"), "a.md");
        read(&header, "a.md");
        read(&header, "a.toml");
        reader::read_agents_md(&body, Path::new("AGENTS.md"));
        format::agents_md::instructions(&body);
    }

    #[test]
    fn no_description_widens_the_tools(description in soup(), tools_first: bool) {
        // A row of dashes would end the frontmatter, which is another file and not a broken one.
        let description = format!("description: {}", description.replace("---", ""));
        let lines = if tools_first { ["tools: Read", &description] } else { [&description, "tools: Read"] };
        if let Some(agent) = read(&file(&lines.join("\n")), "a.md") {
            prop_assert!(agent.tools.is_some_and(|tools| tools.iter().all(|tool| tool == "Read")));
        }
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn no_skill_text_panics(body in soup(), arguments in soup()) {
        skills::skill(&format!("Text {body}"), true).expand(&arguments, &[]);
    }

    #[test]
    fn a_shell_sees_arguments_as_data(word in r#"[a-c][a-c'"$`;()\\*#|&<>]{0,12}"#) {
        let body = r#"!`printf %s $0` !`printf '%s' $0` !`printf %s "$0"` !`printf %s '$0'`"#;
        for piece in skills::skill(body, true).expand(&word, &[]) {
            if let Piece::Command(command) = piece {
                let scratch = Scratch::new();
                let mut shell = std::process::Command::new("sh");
                let output = shell.args(["-c", &command]).current_dir(&scratch.places.root).output().unwrap();
                prop_assert_eq!(String::from_utf8_lossy(&output.stdout), &*word);
            }
        }
    }
}

#[test]
fn a_plain_header_reads_as_yaml_has_it() {
    use crate::definition::format::frontmatter::{any_yaml, plain_pairs};
    const PIECES: &str =
        "a¦a¦b c¦e¦True¦null¦no¦y¦NaN¦inf¦1¦ ¦:¦#¦-¦,¦[¦}¦\"¦'¦&¦*¦!¦|¦%¦@¦<<¦~¦\\¦\t¦é";
    let pieces: Vec<_> = PIECES.split('¦').collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut words = || -> String {
        (0..random.usize(1..4)).map(|_| *random.choice(&pieces).unwrap()).collect()
    };
    let mut plain = 0;
    for quote in ["", "\""].into_iter().cycle().take(40_000) {
        let header = format!("a: {quote}{}{quote}\n{}: e\n", words(), words());
        if let Some(map) = plain_pairs(&header) {
            assert_eq!(Some(map), any_yaml(&header).ok(), "{header}");
            plain += 1;
        }
    }
    assert!(plain > 1000);
}
