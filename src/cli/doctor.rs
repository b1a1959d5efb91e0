//! `deputize doctor`.

use deputize::Error;

pub async fn run() -> Result<u8, Error> {
    Err(Error::Usage("this build has no `doctor` command".into()))
}
