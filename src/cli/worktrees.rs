//! `deputize worktrees`.

use deputize::Error;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<u8, Error> {
    Err(Error::Usage("this build has no `worktrees` command".into()))
}
