//! Copy-on-write layers, as seen from outside the sandbox.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::Gitignore;

use super::policy::{Policy, within};
use crate::util::disk::children;
use crate::util::path::{read_link, resolve, walk};
use crate::util::text::hash;

const MOST_CHANGES: usize = 40;

/// A folder to show copy-on-write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    pub source: PathBuf,
    pub point: PathBuf,
    /// Where its writes are kept, if not in the scratch space.
    pub writes: Option<PathBuf>,
    /// Where another overlay keeps its writes, if this one is to start from those.
    pub after: Option<PathBuf>,
}

/// An overlay, ready to mount.
#[derive(Debug)]
pub struct Layer {
    pub source: PathBuf,
    pub point: PathBuf,
    /// Whether the caller asked for it, so that its failure is worth a warning.
    pub requested: bool,
    /// Its folder in `scratch/layers`, which has a link to each of its parts.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub name: String,
    /// Whether it leaves out some of its source, which therefore cannot stand in for it.
    pub is_partial: bool,
    upper: PathBuf,
    middle: Option<PathBuf>,
}

impl Overlay {
    pub fn in_place(folder: PathBuf) -> Self {
        Self { source: folder.clone(), point: folder, ..Self::default() }
    }

    /// Makes it show what has been written to it so far, and keep further writes to itself.
    pub fn keep_writes_apart(&mut self) {
        self.after = self.writes.take();
    }
}

impl Layer {
    pub fn new(scratch: &Path, overlay: &Overlay, requested: bool) -> io::Result<Self> {
        let source = resolve(&overlay.source);
        let point = resolve(&overlay.point);
        let name = name_of([&source, &point].into_iter().chain(&overlay.after));
        let folder = scratch.join("layers").join(&name);
        let upper = overlay.writes.clone().unwrap_or_else(|| folder.join("writes"));
        let middle = overlay.after.clone();
        fs::create_dir_all(&folder)?;
        [&upper].into_iter().chain(&middle).try_for_each(fs::create_dir_all)?;
        // A mount's options have no room for a comma or a colon, so they name these links.
        for (link, part) in
            [("upper", Some(&upper)), ("middle", middle.as_ref()), ("lower", Some(&source))]
        {
            if let Some(part) = part
                && folder.join(link).symlink_metadata().is_err()
            {
                symlink(part, folder.join(link))?;
            }
        }
        if let Ok(found) = source.metadata() {
            let mode = found.permissions().mode() | 0o700;
            fs::set_permissions(&upper, fs::Permissions::from_mode(mode))?;
        }
        Ok(Self {
            source,
            point,
            requested,
            name,
            is_partial: false,
            upper: resolve(&upper),
            middle,
        })
    }

    /// Marks these entries of its top folder as deleted.
    pub fn leave_out(&mut self, entries: impl Iterator<Item = PathBuf>) -> io::Result<()> {
        self.is_partial = true;
        for entry in entries {
            let mark = self.upper.join(entry.file_name().unwrap_or_default());
            if mark.symlink_metadata().is_err() {
                make_whiteout(&mark)?;
            }
        }
        Ok(())
    }

    /// The `lowerdir` of its mount, given the `folder` that holds its links.
    #[cfg(target_os = "linux")]
    pub fn lower_folders(&self, folder: &Path) -> String {
        let folder = folder.display();
        match self.middle {
            Some(_) => format!("{folder}/middle:{folder}/lower"),
            None => format!("{folder}/lower"),
        }
    }

    /// The folders that it is made of, from the top.
    fn parts(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        [&self.upper].into_iter().chain(&self.middle).chain([&self.source])
    }

    /// The file that backs `path`, which has no link before its last part.
    fn backing(&self, path: &Path) -> PathBuf {
        let inner = path.strip_prefix(&self.point).unwrap_or(path);
        self.parts().rev().skip(1).fold(self.source.join(inner), |lower, part| {
            let upper = part.join(inner);
            let mut folders = upper.ancestors().skip(1).take_while(|it| it.starts_with(part));
            let masked = folders.any(hides_lower);
            match upper.symlink_metadata() {
                // The kernel marks a deleted file with a device of that name.
                Ok(found) if found.file_type().is_char_device() => part.with_file_name("deleted"),
                Ok(found) if found.is_dir() && lower.is_dir() && !masked => lower,
                Err(_) if !masked => lower,
                _ => upper,
            }
        })
    }

    /// The folders on the disk that hold what it shows at `folder`, besides `folder` itself.
    pub fn folders_behind(&self, folder: &Path) -> Vec<PathBuf> {
        let inner = folder.strip_prefix(&self.point).unwrap_or(folder);
        let behind = self.parts().map(|part| part.join(inner).components().collect::<PathBuf>());
        behind
            .filter(|part| part != folder && part.canonicalize().is_ok_and(|it| it == *part))
            .collect()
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

#[cfg(target_os = "linux")]
fn make_whiteout(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

#[cfg(not(target_os = "linux"))]
fn make_whiteout(_path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A name that stays the same for the same paths, so that a resumed agent finds what it wrote.
pub fn name_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths: Vec<_> = paths.into_iter().map(|path| path.as_os_str().as_bytes()).collect();
    format!("{:.16}", hash(&paths.join(&0)))
}

/// Whether this part of an upper folder replaces its namesake below, instead of adding to it.
pub fn hides_lower(upper: &Path) -> bool {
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
    let follow = |link: &Path| Some(policy.outside(&read_link(&backing(policy, link))?));
    let seen = walk("/".into(), path, true, follow)?;
    // The caller has judged `path` only, so a link made in a layer must not lead far.
    let is_lent = policy.layer_of(&seen).is_some_and(|other| other.requested);
    let near = seen.starts_with(&layer.point) || is_lent || within(&seen, &policy.granted);
    if !near || within(&seen, &policy.unreadable) {
        return None;
    }
    let file = backing(policy, &seen);
    // What is only kept from commands can be read with the user's leave.
    if layer.is_partial && !file.exists() {
        return None;
    }
    Some(file)
}
