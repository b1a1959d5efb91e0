//! Copy-on-write layers, as seen from outside the sandbox.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::Gitignore;

use super::policy::{Policy, within};
use crate::disk::children;
use crate::path::{read_link, resolve, walk};
use crate::text::hash;

const MOST_CHANGES: usize = 40;

/// The folder `source`, shown at `point`, with every write kept in the scratch space.
#[derive(Debug)]
pub struct Layer {
    pub source: PathBuf,
    pub point: PathBuf,
    /// Whether the caller asked for it, so that its failure is worth a warning.
    pub requested: bool,
    /// Its folder in `scratch/layers`, which holds `upper` and a link, `lower`, to the source.
    pub name: String,
    upper: PathBuf,
}

impl Layer {
    pub fn new(
        scratch: &Path,
        source: PathBuf,
        point: PathBuf,
        requested: bool,
    ) -> io::Result<Self> {
        // Named after its paths, so that a resumed agent finds what it wrote.
        let paths = [&source, &point].map(|path| path.as_os_str().as_bytes()).join(&0);
        let name = format!("{:.16}", hash(&paths));
        let folder = scratch.join("layers").join(&name);
        let upper = folder.join("upper");
        fs::create_dir_all(&upper)?;
        if !folder.join("lower").is_symlink() {
            symlink(&source, folder.join("lower"))?;
        }
        if let Ok(found) = source.metadata() {
            fs::set_permissions(
                &upper,
                fs::Permissions::from_mode(found.permissions().mode() | 0o700),
            )?;
        }
        Ok(Self { source, point, requested, name, upper })
    }

    /// The file that backs `path`, which has no link before its last part.
    fn backing(&self, path: &Path) -> PathBuf {
        let inner = path.strip_prefix(&self.point).unwrap_or(path);
        let (upper, lower) = (self.upper.join(inner), self.source.join(inner));
        let folders =
            upper.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.upper));
        let masked = folders.into_iter().any(hides_lower);
        match upper.symlink_metadata() {
            // The kernel marks a deleted file with a device of that name.
            Ok(found) if found.file_type().is_char_device() => self.upper.with_file_name("deleted"),
            Ok(found) if found.is_dir() && lower.is_dir() && !masked => lower,
            Err(_) if !masked => lower,
            _ => upper,
        }
    }

    /// The paths that were written, with what git ignores folded into its folder.
    pub fn changes(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        self.collect(&self.upper, &self.point, &mut Vec::new(), &mut found);
        found
    }

    fn collect(
        &self,
        upper: &Path,
        shown: &Path,
        rules: &mut Vec<Gitignore>,
        found: &mut Vec<PathBuf>,
    ) {
        rules.push(Gitignore::new(shown.join(".gitignore")).0);
        let mut entries: Vec<_> = children(upper).collect();
        entries.sort();
        for entry in entries {
            let path = shown.join(entry.file_name().unwrap_or_default());
            let is_folder = entry.is_dir() && !entry.is_symlink();
            let ignored = rules.iter().any(|rule| rule.matched(&path, is_folder).is_ignore());
            if found.len() == MOST_CHANGES {
                break;
            } else if is_folder && path.ends_with(".git") {
                // Even `git status` rewrites the index.
                found.extend(children(&entry).any(|file| !file.ends_with("index")).then_some(path));
            } else if is_folder && !ignored && path.is_dir() {
                self.collect(&entry, &path, rules, found);
            } else {
                found.push(path);
            }
        }
        rules.pop();
    }
}

/// Whether this part of an upper folder replaces its namesake below, instead of adding to it.
fn hides_lower(upper: &Path) -> bool {
    let opaque = || rustix::fs::lgetxattr(upper, "user.overlay.opaque", &mut [0; 1][..]).is_ok();
    upper.symlink_metadata().is_ok_and(|found| !found.is_dir() || opaque())
}

/// The file that backs the real path `path` in the sandbox.
pub fn backing(policy: &Policy, path: &Path) -> PathBuf {
    policy.layer_of(path).map_or_else(|| path.to_owned(), |layer| layer.backing(path))
}

/// The file that a command finds at `path`, if that is in a layer.
pub fn view(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let layer = policy.layer_of(&resolve(path))?;
    let seen = walk("/".into(), path, true, |link| read_link(&backing(policy, link)))?;
    // The caller has judged `path` only, so a link made in a layer must not lead far.
    let near = seen.starts_with(&layer.point) || within(&seen, &policy.granted);
    (near && !within(&seen, &policy.unreadable)).then(|| backing(policy, &seen))
}
