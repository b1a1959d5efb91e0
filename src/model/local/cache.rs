//! Keeping what the network has read, so that a turn pays only for what is new in it.
//!
//! Recent conversations stay in memory, because agents take turns. System prompts also go to the
//! disk, for the next process. The disk is only a saving: its failures are passed over.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use deputize_network::{Context, PAGE, Page, Shape};

/// Tokens kept in memory for conversations that are waiting, at 72 KiB each.
const TOKENS_IN_MEMORY: usize = 8192;
const BYTES_ON_DISK: u64 = 1 << 30;
/// So few tokens are as quickly read again as kept.
const FEW: usize = 48;

pub struct Cache {
    folder: PathBuf,
    shape: Shape,
    /// The most recent last.
    contexts: Vec<Context>,
}

impl Cache {
    pub fn new(folder: PathBuf, shape: Shape) -> Self {
        Self { folder, shape, contexts: Vec::new() }
    }

    /// A context that holds as much of the start of `tokens` as is known.
    pub fn take(&mut self, tokens: &[u32]) -> Context {
        let known = self.contexts.iter().map(|context| shared(&context.tokens, tokens));
        let best = known.enumerate().max_by_key(|&(_, length)| length);
        if let Some(context) = self.load(tokens, best.map_or(0, |(_, length)| length) + FEW) {
            return context;
        }
        let Some((index, length)) = best else { return Context::new(self.shape) };
        let best = &self.contexts[index];
        if best.tokens.len() - length > FEW {
            // The rest is another agent's, which will want it again.
            let start = |pages: &Vec<Page>| pages[..length.div_ceil(PAGE)].to_vec();
            let heads = best.heads.iter().map(start).collect();
            return Context { tokens: tokens[..length].to_vec(), heads };
        }
        let mut context = self.contexts.remove(index);
        context.tokens.truncate(length);
        context
    }

    pub fn put(&mut self, context: Context) {
        let held = |all: &[Context]| all.iter().map(|one| one.tokens.len()).sum::<usize>();
        while held(&self.contexts) > TOKENS_IN_MEMORY {
            self.contexts.remove(0);
        }
        self.contexts.push(context);
    }

    /// Stores a context for later processes, if enough of it was `newly_read`.
    pub fn save(&self, context: &Context, newly_read: usize) {
        if newly_read > FEW {
            let _ = self.write(context);
            self.trim();
        }
    }

    /// A file is the count of tokens, the tokens, and then each head's pages.
    fn write(&self, context: &Context) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&(context.tokens.len() as u16).to_le_bytes())?;
        file.write_all(cast_slice(&context.tokens))?;
        for pages in &context.heads {
            file.write_all(cast_slice(&pages[..context.tokens.len().div_ceil(PAGE)]))?;
        }
        file.as_file().sync_data()?;
        let mut name = DefaultHasher::new();
        context.tokens.hash(&mut name);
        file.persist(self.folder.join(format!("{:016x}", name.finish())))?;
        Ok(())
    }

    /// The stored context that shares most with `tokens`, if that is more than `least`.
    fn load(&self, tokens: &[u32], least: usize) -> Option<Context> {
        let stored = self.files().filter_map(|(path, _)| open(&path).ok());
        let (mut file, stored) = stored.max_by_key(|(_, stored)| shared(stored, tokens))?;
        let length = Some(shared(&stored, tokens)).filter(|&length| length > least)?;
        let unwanted = (stored.len().div_ceil(PAGE) - length.div_ceil(PAGE)) * size_of::<Page>();
        let mut context = Context::new(self.shape);
        context.tokens.extend(&tokens[..length]);
        for pages in &mut context.heads {
            pages.resize(length.div_ceil(PAGE), Page::zeroed());
            file.read_exact(cast_slice_mut(pages)).ok()?;
            file.seek(SeekFrom::Current(unwanted as i64)).ok()?;
        }
        let _ = file.set_modified(SystemTime::now());
        Some(context)
    }

    /// Removes the files that were used longest ago.
    fn trim(&self) {
        let mut files: Vec<_> = self.files().collect();
        files.sort_by_key(|(_, about)| std::cmp::Reverse(about.modified().ok()));
        let mut total = 0;
        for (path, about) in files {
            total += about.len();
            if total > BYTES_ON_DISK {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)))
    }
}

/// A stored context's tokens, and its file placed at the pages.
fn open(path: &Path) -> io::Result<(File, Vec<u32>)> {
    let mut file = File::open(path)?;
    let mut count = [0; 2];
    file.read_exact(&mut count)?;
    let mut tokens = vec![0; u16::from_le_bytes(count).into()];
    file.read_exact(cast_slice_mut(&mut tokens))?;
    Ok((file, tokens))
}

fn shared(one: &[u32], other: &[u32]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}
