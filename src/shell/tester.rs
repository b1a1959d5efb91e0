//! Runs the checks of a merge, which belong to no running agent.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::LONGEST_REPORTS;
use super::pipe::{self, Ends};
use super::watch::Watch;
use crate::config::{Config, Places};
use crate::sandbox::{Sandbox, Spec};
use crate::util::disk::blocking;
use crate::util::process::{self, Group};
use crate::util::secrets::Secrets;
use crate::util::text::clip;
use crate::worktree::{Bench, MergeCheck, Tester};

pub const LONGEST_CHECK: Duration = Duration::from_secs(3600);
/// Far more is read than shown, so that a secret is masked before it is cut.
const LONGEST_READ: usize = 1 << 20;
const LONGEST_SHOWN: usize = 3000;

pub struct MergeTester {
    spec: Spec,
    setup: Option<String>,
    secrets: Secrets,
}

impl MergeTester {
    pub fn new(places: &Places, config: &Config, secrets: &Secrets) -> Self {
        let mut spec = Spec::new(places, config);
        spec.readable.extend_from_slice(&config.extra_folders);
        Self { spec, setup: config.worktree_setup.clone(), secrets: secrets.clone() }
    }
}

#[async_trait]
impl Tester for MergeTester {
    fn setup(&self) -> Option<&str> {
        self.setup.as_deref()
    }

    async fn run(&self, bench: &Bench, check: &MergeCheck) -> Result<Option<String>> {
        let folder = bench.worktree.path.join(&check.folder);
        if !folder.is_dir() {
            return Ok(Some(format!("Its folder, {}, is gone.", check.folder.display())));
        }
        let mut spec = self.spec.clone();
        spec.scratch.clone_from(&bench.scratch);
        spec.unreadable.extend_from_slice(&bench.hidden);
        bench.worktree.confine(&mut spec);
        spec.layers.clone_from(&bench.layers);
        let sandbox = blocking(move || Sandbox::new(spec)).await?;

        let watch = Watch::of_check(&check.command);
        let mut command =
            sandbox.command(process::shell(), &folder, check.network, &self.secrets)?;
        process::make_plain(&mut command);
        command.args(watch.arguments().map(|text| sandbox.script(&text)));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let group = Group::spawn(&mut command).context("cannot run its check")?;
        drop(command);
        let mut output = Ends::new(LONGEST_READ);
        let mut reports = Ends::new(LONGEST_REPORTS);
        let code =
            pipe::follow(group, LONGEST_CHECK, |it| output.keep(it), |it| reports.keep(it)).await?;

        let output = output.finish();
        let (failures, stderr) = watch.read(&reports.finish(), &output);
        let ending = match (code, failures.first()) {
            (Some(0), None) => return Ok(None),
            (Some(0), Some(failure)) => failure.to_string(),
            (Some(code), _) => format!("Exit code {code}"),
            (None, _) => "Timed out and was killed.".into(),
        };
        // Unless it is the folder that the script ended in, it is the sandbox's.
        let complaint = if stderr.starts_with('/') { "" } else { &stderr };
        let said = format!("{}\n{ending}", (output + complaint).trim_end());
        Ok(Some(clip(self.secrets.mask(said.trim_start()).trim_end(), LONGEST_SHOWN).into_owned()))
    }
}
