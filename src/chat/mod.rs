//! The chat.

use deputize::Error;

pub async fn run(_: crate::cli::Launch) -> Result<u8, Error> {
    Err(Error::Usage("this build has no chat; use -p".into()))
}
