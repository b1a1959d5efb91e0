//! The tokens of a sign-in, each in a file that only the user can read.

use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::json::read_json;
use super::{Places, private_folder, write_private};
use crate::types::error::Error;

/// A client's identity at an authorization server, and what it was granted.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SignIn {
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The server takes the secret in the form, and not in a header.
    pub posts_secret: bool,
    pub token_url: String,
    /// What the tokens are for.
    pub resource: String,
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    /// When the access token is to be replaced, in Unix seconds.
    pub renew_at: Option<u64>,
    /// For a plan: the user lets it be used while they are away.
    pub unattended: bool,
    pub default_model: Option<String>,
}

impl SignIn {
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        [&self.client_secret, &self.access_token, &self.refresh_token].into_iter().flatten()
    }
}

#[derive(Clone, PartialEq)]
pub struct SignInFile(PathBuf);

impl SignInFile {
    pub fn read(&self) -> Result<SignIn, Error> {
        read_json(&self.0)
    }

    pub fn write(&self, sign_in: &SignIn) -> Result<(), Error> {
        write_private(&self.0, &format!("{:#}\n", serde_json::json!(sign_in)))
    }

    /// False if there was none.
    pub fn remove(&self) -> Result<bool, Error> {
        match std::fs::remove_file(&self.0) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Err(error) => {
                Err(Error::failed(format!("cannot remove {}: {error}", self.0.display())))
            }
        }
    }

    /// Waits until no other process is changing it, and keeps them out. This blocks.
    pub fn lock(&self) -> Result<File, Error> {
        let path = self.0.with_extension("lock");
        let lock = || {
            private_folder(path.parent().unwrap_or(&path))?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| Error::failed(format!("cannot lock {}: {error}", path.display())))
    }
}

impl Places {
    fn sign_ins(&self) -> PathBuf {
        self.data.join("sign-ins")
    }

    /// The sign-in for a service. It goes by the address, so no other can be given its tokens.
    pub fn sign_in(&self, address: &str) -> SignInFile {
        let name = &crate::util::text::hash(address.as_bytes())[..32];
        SignInFile(self.sign_ins().join(format!("{name}.json")))
    }

    /// Every saved token, for masking.
    pub(super) fn saved_tokens(&self) -> Vec<String> {
        let files = crate::util::disk::children(&self.sign_ins());
        let saved = files.filter_map(|file| SignInFile(file).read().ok());
        saved.flat_map(|sign_in| sign_in.secrets().cloned().collect::<Vec<_>>()).collect()
    }

    /// Where keys and tokens are kept, which no agent may read.
    pub fn credential_files(&self) -> [PathBuf; 3] {
        [self.keys_file(), self.sign_ins(), self.servers_file()]
    }
}
