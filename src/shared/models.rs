//! The models to offer for the main agent.

use deputize::project::Project;

pub const ABOUT_PROGRAM: &str = "Your installed program, under its own sign-in";

pub const TIERS: [(&str, &str); 4] = [
    ("sonnet", "For most work"),
    ("opus", "For hard work"),
    ("fable", "The most capable"),
    ("haiku", "Fast and cheap"),
];

/// Each model's name and what it is for, the `current` one first. `download` is what the embedded
/// model has yet to fetch, in a build that has it.
pub fn choices(current: &str, download: Option<u64>) -> Vec<(String, String)> {
    let mut models = vec![(current.to_owned(), "In use".to_owned())];
    if current.starts_with("anthropic/") {
        models.extend(TIERS.map(|(tier, about)| (tier.to_owned(), about.to_owned())));
    }
    models.extend(download.map(|bytes| ("local".to_owned(), about_local(bytes))));
    models
}

/// The names of the coding agents that are installed, and can be the model.
pub fn programs(project: &Project) -> Vec<String> {
    let installed = project.programs().into_iter().filter(|program| program.path.is_some());
    installed.map(|program| program.name).collect()
}

pub fn about_local(download: u64) -> String {
    match download {
        0 => "Small, private and slow; already downloaded".to_owned(),
        bytes => format!("Small, private and slow; a {:.1} GB download", bytes as f64 / 1e9),
    }
}
