//! Copying a plugin so that the copy needs nothing outside itself, and holds nothing from outside
//! its marketplace.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::util::text::hex;

/// Links can make a small repository a copy without end.
const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 4 << 30;

pub(super) struct Copied {
    /// The hash of all names and contents.
    pub digest: String,
    /// Links that lead out, nowhere or in a circle.
    pub left_out: Vec<PathBuf>,
}

struct Copier<'a> {
    plugin: &'a Path,
    top: &'a Path,
    /// Our own folder, which a source may have in it.
    store: &'a Path,
    hash: Sha256,
    files: usize,
    bytes: u64,
    left_out: Vec<PathBuf>,
    /// The folders that are being copied.
    open: Vec<PathBuf>,
}

/// Copies `plugin` to the new folder `to`. A link to elsewhere in `top` becomes what it leads to.
pub(super) fn copy(plugin: &Path, top: &Path, store: &Path, to: &Path) -> io::Result<Copied> {
    let mut copier = Copier {
        plugin: &plugin.canonicalize()?,
        top: &top.canonicalize()?,
        store: &store.canonicalize()?,
        hash: Sha256::new(),
        files: 0,
        bytes: 0,
        left_out: Vec::new(),
        open: Vec::new(),
    };
    copier.folder(copier.plugin, to, Path::new(""))?;
    let digest = hex(&copier.hash.finalize());
    Ok(Copied { digest, left_out: copier.left_out })
}

impl Copier<'_> {
    /// `from` is a real path, and `shown` the copy's path within the plugin.
    fn folder(&mut self, from: &Path, to: &Path, shown: &Path) -> io::Result<()> {
        fs::create_dir(to)?;
        self.open.push(from.to_owned());
        let names = from.read_dir()?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        for name in names.iter().filter(|name| *name != ".git") {
            self.entry(&from.join(name), &to.join(name), &shown.join(name))?;
        }
        self.open.pop();
        Ok(())
    }

    fn entry(&mut self, from: &Path, to: &Path, shown: &Path) -> io::Result<()> {
        self.files += 1;
        if self.files > MOST_FILES || self.bytes > MOST_BYTES {
            return Err(io::Error::other("it has over 200,000 files or 4 GB"));
        }
        self.hash.update(shown.as_os_str().as_encoded_bytes());
        let mut real = from.to_owned();
        if from.is_symlink() {
            let target = from.canonicalize().ok().filter(|target| target.starts_with(self.top));
            let is_own = from == self.plugin.join(shown);
            match target {
                Some(target) if is_own && target.starts_with(self.plugin) => {
                    return self.link(&target, to, shown);
                }
                Some(target) if !self.open.iter().any(|open| open.starts_with(&target)) => {
                    real = target
                }
                _ => {
                    self.left_out.push(shown.to_owned());
                    return Ok(());
                }
            }
        }
        if real.is_dir() && real != self.store {
            self.folder(&real, to, shown)?;
        } else if real.is_file() {
            let named =
                |error: io::Error| io::Error::other(format!("{}: {error}", shown.display()));
            self.file(&real, to).map_err(named)?;
        }
        Ok(())
    }

    /// A link within the plugin stays one: a script may find its neighbours through it.
    fn link(&mut self, target: &Path, to: &Path, shown: &Path) -> io::Result<()> {
        let up: PathBuf = shown.iter().skip(1).map(|_| Component::ParentDir).collect();
        let target =
            Path::new(".").join(up).join(target.strip_prefix(self.plugin).unwrap_or(target));
        self.hash.update(target.as_os_str().as_encoded_bytes());
        symlink(target, to)
    }

    fn file(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let is_program = from.metadata()?.permissions().mode() & 0o100 != 0;
        let mut source = File::open(from)?;
        let mut copy = File::create_new(to)?;
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = source.read(&mut buffer)? {
            self.hash.update(&buffer[..count]);
            self.bytes += count as u64;
            io::Write::write_all(&mut copy, &buffer[..count])?;
        }
        self.hash.update([0, u8::from(is_program)]);
        copy.set_permissions(fs::Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))
    }
}
