//! Getting the model on first use.
//!
//! The weights are fetched a piece at a time, quantised in memory and appended to one file. The
//! originals never touch the disk, and that file's length says where to go on after a stop.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deputize_network::{Shape, Tensor};
use futures::StreamExt;
use sha2::{Digest, Sha256};

use super::hub::Hub;
use super::{blocking, vocabulary};
use crate::model::{ModelError, Progress};

const ROWS_PER_PIECE: usize = 2048;
const PIECES_AT_ONCE: usize = 4;

type Report<'a> = &'a (dyn Fn(Progress<'_>) + Sync);

/// A published model.
pub struct Release {
    pub url: String,
    pub shape: Shape,
    /// SHA-256 of the stored vocabulary and weights, which come out the same on every CPU.
    pub digest: String,
}

impl Release {
    pub fn smollm3() -> Self {
        let hub = std::env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
        let hub = hub.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
        Self {
            url: format!("{hub}/HuggingFaceTB/SmolLM3-3B/resolve/main"),
            shape: Shape::SMOLLM3,
            digest: "9839e94c1835cd43eacf06e884c51ea3bbf9ed04d86cf757396b82e0f570d52f".into(),
        }
    }
}

#[derive(Clone)]
pub struct Files {
    pub folder: PathBuf,
    pub vocabulary: PathBuf,
    /// Exists only when everything is whole and checked.
    pub weights: PathBuf,
    pub partial: PathBuf,
}

impl Files {
    pub fn under(models: &Path) -> Self {
        // A change of the stored form needs a new name here.
        let folder = models.join("smollm3-3b-q4");
        let [vocabulary, weights, partial] =
            ["vocabulary", "weights", "weights.partial"].map(|name| folder.join(name));
        Self { folder, vocabulary, weights, partial }
    }

    fn unwritable(&self, error: io::Error) -> ModelError {
        ModelError::Fatal(format!(
            "cannot store the embedded model in {}: {error}. It needs 2 GB there; DEPUTIZE_HOME \
             chooses another place",
            self.folder.display()
        ))
    }
}

/// Some rows of a tensor.
struct Piece {
    rows: Tensor,
    /// Published bytes of the tensor before these rows.
    skip: u64,
}

/// The pieces that the partial file still lacks.
fn missing(files: &Files, shape: Shape) -> Vec<Piece> {
    let stored = fs::metadata(&files.partial).map_or(0, |file| file.len());
    let pieces = shape.tensors().into_iter().flat_map(|tensor| {
        (0..tensor.rows).step_by(ROWS_PER_PIECE).map(move |row| Piece {
            rows: Tensor { rows: ROWS_PER_PIECE.min(tensor.rows - row), ..tensor.clone() },
            skip: Tensor { rows: row, ..tensor.clone() }.published_bytes(),
        })
    });
    let mut end = 0;
    // A piece is known to be on the disk only once the next has begun.
    let safe = |piece: &Piece| {
        end += piece.rows.stored_bytes();
        end < stored
    };
    pieces.skip_while(safe).collect()
}

pub fn bytes_needed(files: &Files, shape: Shape) -> u64 {
    if files.weights.exists() {
        return 0;
    }
    missing(files, shape).iter().map(|piece| piece.rows.published_bytes()).sum()
}

/// Returns when the model is ready, whichever process made it so.
pub async fn ensure(
    files: &Files,
    release: &Release,
    report: Report<'_>,
) -> Result<(), ModelError> {
    if files.weights.exists() {
        return Ok(());
    }
    let total = release.shape.tensors().iter().map(Tensor::published_bytes).sum();
    let needed = || bytes_needed(files, release.shape);
    let show = || {
        let what = "Downloading the embedded model (SmolLM3-3B)";
        report(Progress::Preparing { what, done: total - needed(), total });
    };
    let unwritable = |error| files.unwritable(error);
    fs::create_dir_all(&files.folder).map_err(unwritable)?;
    let lock = Arc::new(File::create(files.folder.join("lock")).map_err(unwritable)?);
    loop {
        show();
        match lock.try_lock() {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(250)).await,
            Err(TryLockError::Error(error)) => return Err(unwritable(error)),
        }
    }
    while !files.weights.exists() {
        let before = needed();
        match download(files, release, &lock, &show).await {
            // A long download may break many times. It is worth going on while it gains ground.
            Err(ModelError::Passing(_) | ModelError::Unreachable(_)) if needed() < before => {}
            outcome => outcome?,
        }
    }
    show();
    Ok(())
}

async fn download(
    files: &Files,
    release: &Release,
    lock: &Arc<File>,
    show: &(dyn Fn() + Sync),
) -> Result<(), ModelError> {
    let hub = Hub::new(&release.url)?;
    let places = hub.locate(&release.shape.tensors()).await?;
    let tokenizer = hub.json("tokenizer.json", None).await?;
    let words = vocabulary::convert(&tokenizer, release.shape)
        .map_err(|error| hub.unexpected("tokenizer.json", error))?;
    drop(tokenizer);

    let pieces = missing(files, release.shape);
    let lacking: u64 = pieces.iter().map(|piece| piece.rows.stored_bytes()).sum();
    let kept = release.shape.stored_bytes() - lacking;
    let append = |files: &Files| File::options().create(true).append(true).open(&files.partial);
    write(files, lock, move |files| {
        let mut vocabulary = File::create(&files.vocabulary)?;
        vocabulary.write_all(words.as_bytes())?;
        vocabulary.sync_data()?;
        append(files)?.set_len(kept)
    })
    .await?;

    let (hub, places) = (&hub, &places);
    let fetch = |Piece { rows, skip }| async move {
        let place = &places[&rows.name];
        let start = place.offset + skip;
        let published = hub.get(&place.file, Some(start..start + rows.published_bytes())).await?;
        blocking(move || Ok(rows.convert(published))).await
    };
    let mut converted = futures::stream::iter(pieces).map(fetch).buffered(PIECES_AT_ONCE);
    while let Some(bytes) = converted.next().await.transpose()? {
        write(files, lock, move |files| {
            let mut partial = append(files)?;
            partial.write_all(&bytes)?;
            partial.sync_data()
        })
        .await?;
        show();
    }

    let expected = release.digest.clone();
    let accept = move |files: &Files| {
        if digest(&[&files.vocabulary, &files.partial])? == expected {
            fs::rename(&files.partial, &files.weights).map(|()| true)
        } else {
            fs::remove_file(&files.partial).map(|()| false)
        }
    };
    if write(files, lock, accept).await? {
        return Ok(());
    }
    Err(ModelError::Fatal(format!(
        "the model downloaded from {} has the wrong checksum and was discarded. Try again; if it \
         recurs, the published files have changed and deputize needs an update",
        release.url
    )))
}

/// Changes the files off the async threads, holding the lock even if the caller is dropped.
async fn write<T: Send + 'static>(
    files: &Files,
    lock: &Arc<File>,
    change: impl FnOnce(&Files) -> io::Result<T> + Send + 'static,
) -> Result<T, ModelError> {
    let (files, lock) = (files.clone(), lock.clone());
    blocking(move || {
        let _held = lock;
        change(&files).map_err(|error| files.unwritable(error))
    })
    .await
}

fn digest(paths: &[&Path]) -> io::Result<String> {
    let mut hasher = Sha256::new();
    for path in paths {
        let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
        while !file.fill_buf()?.is_empty() {
            hasher.update(file.buffer());
            file.consume(file.buffer().len());
        }
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
