//! Reading files, and parts of files, from a model's repository on Hugging Face.

use deputize_network::Tensor;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use reqwest::{StatusCode, header};
use serde::Deserialize;
use serde_json::Value;

use crate::model::ModelError;
use crate::util::http::{client_for, root_cause};

/// No file that is read whole, and no header, comes near this.
const LARGEST_FILE: u64 = 64 << 20;
const SILENCE: Duration = Duration::from_secs(120);

pub struct Hub {
    client: reqwest::Client,
    url: String,
}

/// Where a tensor's bytes begin.
pub struct Place {
    pub file: String,
    pub offset: u64,
}

impl Hub {
    pub fn new(url: &str) -> Result<Self, ModelError> {
        // The hub redirects to other hosts, so even a plain mirror may need certificates.
        let client = client_for("https://").read_timeout(SILENCE).build();
        Ok(Self { client: client.map_err(super::failed)?, url: url.to_owned() })
    }

    /// Finds each tensor in the repository's safetensors files.
    pub async fn locate(&self, tensors: &[Tensor]) -> Result<HashMap<String, Place>, ModelError> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: HashMap<String, String>,
        }
        let index: Index = self.json("model.safetensors.index.json", None).await?;
        let mut places = HashMap::new();
        for file in index.weight_map.into_values().collect::<BTreeSet<_>>() {
            let length = self.get(&file, Some(0..8)).await?;
            let length = bytemuck::pod_read_unaligned::<u64>(&length);
            if !(1..=LARGEST_FILE).contains(&length) {
                return Err(self.unexpected(&file, "it is not a safetensors file"));
            }
            let header: Value = self.json(&file, Some(8..8 + length)).await?;
            for Tensor { name, .. } in tensors {
                let start = header[name]["data_offsets"][0].as_u64().filter(|&n| n < 1 << 48);
                if let Some(start) = start {
                    let place = Place { file: file.clone(), offset: 8 + length + start };
                    places.insert(name.clone(), place);
                }
            }
        }
        match tensors.iter().find(|tensor| !places.contains_key(&tensor.name)) {
            Some(missing) => Err(self.unexpected("", format!("it lacks {}", missing.name))),
            None => Ok(places),
        }
    }

    pub async fn json<T: serde::de::DeserializeOwned>(
        &self,
        file: &str,
        range: Option<Range<u64>>,
    ) -> Result<T, ModelError> {
        let bytes = self.get(file, range).await?;
        serde_json::from_slice(&bytes).map_err(|error| self.unexpected(file, error))
    }

    /// A small file, or exactly the bytes in `range` of a large one.
    pub async fn get(&self, file: &str, range: Option<Range<u64>>) -> Result<Vec<u8>, ModelError> {
        let mut request = self.client.get(format!("{}/{file}", self.url));
        if let Some(Range { start, end }) = range {
            request = request.header(header::RANGE, format!("bytes={start}-{}", end - 1));
        }
        let broken = |error: reqwest::Error| match root_cause(&error) {
            cause if error.is_builder() => self.unexpected(file, cause),
            cause if error.is_connect() => ModelError::Unreachable(self.interrupted(cause)),
            cause => ModelError::Passing(self.interrupted(cause)),
        };
        let mut response = request.send().await.map_err(broken)?;
        match response.status() {
            StatusCode::OK if range.is_some() => {
                return Err(self.unexpected(file, "the server does not send parts of files"));
            }
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => {}
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                return Err(ModelError::Passing(self.interrupted(status)));
            }
            status => return Err(self.unexpected(file, status)),
        }
        let wanted = range.map(|range| range.end - range.start);
        let mut bytes = Vec::with_capacity(wanted.unwrap_or(0) as usize);
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > wanted.unwrap_or(LARGEST_FILE) {
                return Err(self.unexpected(file, "it is too long"));
            }
        }
        if wanted.is_some_and(|wanted| wanted != bytes.len() as u64) {
            return Err(ModelError::Passing(self.interrupted("the reply was cut short")));
        }
        Ok(bytes)
    }

    fn interrupted(&self, cause: impl std::fmt::Display) -> String {
        format!(
            "cannot download the embedded model from {}: {cause}. Check the connection, or set \
             HF_ENDPOINT to a mirror; the download resumes from where it stopped",
            self.url
        )
    }

    pub fn unexpected(&self, file: &str, cause: impl std::fmt::Display) -> ModelError {
        ModelError::Fatal(format!(
            "cannot download the embedded model from {}/{file}: {cause}. HF_ENDPOINT, if set, \
             must be the address of a Hugging Face mirror",
            self.url
        ))
    }
}
