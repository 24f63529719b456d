//! Makes the Python environments in a draft work at the path where its command finds it.
//!
//! An environment has the project's path written into its scripts, and into the files that make the
//! project importable. Without mounts, a draft is at another path, and the project's is refused.

use std::io::{self, Read};
use std::path::Path;

use super::copy::Copier;
use crate::entry::LeftOut;
use crate::manifest::Manifest;
use crate::path::TreePath;
use crate::reopened::MODE_BITS;
use crate::tree;

/// A larger file is a program or data, and no script that an installer wrote.
const MAX_SCRIPT_SIZE: u64 = 256 << 10;
/// What may follow the project's path, when it is not just the start of a longer name.
const PATH_ENDS: [char; 4] = ['/', '\n', '\'', '"'];

/// Writes `new_root` for `old_root` in each environment that the draft was given from `base`.
pub(super) fn relocate(
    copier: &Copier<'_>,
    base: &Manifest,
    old_root: &Path,
    new_root: &Path,
) -> io::Result<()> {
    let Some(old_root) = old_root.to_str() else { return Ok(()) };
    let Some(new_root) = new_root.to_str() else { return Ok(()) };
    for (environment, directory) in &base.directories {
        if directory.listing != Err(LeftOut::Packages) || environment.name() == b"node_modules" {
            continue;
        }
        let mut files = children(copier, &environment.join("bin"));
        for python in children(copier, &environment.join("lib")) {
            let packages = children(copier, &python.join("site-packages")).into_iter();
            files.extend(packages.filter(|path| {
                path.name().ends_with(b".pth") || path.name().starts_with(b"__editable__")
            }));
        }
        for path in files {
            let Some((old_text, mode)) = read_script(copier, &path) else { continue };
            let mut text = old_text.clone();
            for end in PATH_ENDS {
                text = text.replace(&format!("{old_root}{end}"), &format!("{new_root}{end}"));
            }
            if text == old_root {
                new_root.clone_into(&mut text);
            }
            if text != old_text {
                copier.replace_file(&path, mode, text.as_bytes())?;
            }
        }
    }
    Ok(())
}

/// The agent may have removed or replaced any directory, which then has none.
fn children(copier: &Copier<'_>, path: &TreePath) -> Vec<TreePath> {
    let names = copier.draft.open_directory(path).and_then(tree::list_names).unwrap_or_default();
    names.into_iter().map(|name| path.join(name)).collect()
}

/// The text and the mode of `path`, if it is a small file of text.
fn read_script(copier: &Copier<'_>, path: &TreePath) -> Option<(String, u32)> {
    let directory = copier.draft.open_directory(&path.parent()?).ok()?;
    let (file, stat) = copier.draft.open_file(directory, path).ok()?;
    let mut text = String::new();
    let size = file.take(MAX_SCRIPT_SIZE).read_to_string(&mut text).ok()?;
    if size as u64 == MAX_SCRIPT_SIZE || text.contains('\0') {
        return None;
    }
    Some((text, platform::mode_of(&stat) & MODE_BITS))
}
