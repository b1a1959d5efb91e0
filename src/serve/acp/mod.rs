//! `deputize acp`.

use deputize::Error;

pub async fn run(_: deputize::Options) -> Result<u8, Error> {
    Err(Error::Usage("this build has no `acp` command".into()))
}
