//! An agent's instruction files, and the files that they import with `@PATH`.

use std::path::{Path, PathBuf};

use host_context::may_hold_credentials;

use super::view::{Kind, View};
use crate::host::children;
use crate::notices::read_line;

/// No more files than this are searched for imports.
const MAX_FILES: usize = 2000;

impl View<'_, '_> {
    /// Shows what the instructions at `path` import, at any depth. `path` may be a directory of them.
    /// An import from outside the real directory `within` is named instead.
    pub(super) fn follow_imports(&mut self, path: &Path, within: &Path) {
        let mut pending = vec![path.to_owned()];
        while self.followed.len() < MAX_FILES
            && let Some(file) = pending.pop()
        {
            let Some(real) = self.host.resolve(&file) else { continue };
            if !self.followed.insert(real.clone()) {
                continue;
            }
            if real.is_dir() {
                let is_text = |child: &PathBuf| child.extension().is_none_or(|it| it == "md");
                pending.extend(children(&file).into_iter().filter(is_text));
                continue;
            }
            for import in imports_in(&self.host.read_text(&real).unwrap_or_default()) {
                // Where the file is a link, agents differ in which directory they start from.
                for start in [&file, &real].into_iter().filter_map(|it| it.parent()) {
                    let target = self.host.absolute(&import).unwrap_or(start.join(&import));
                    if self.show_import(&target, &file, within) {
                        pending.push(target);
                    }
                }
            }
        }
    }

    /// Shows `target`, which `file` imports, or names it. Returns whether it is shown.
    fn show_import(&mut self, target: &Path, file: &Path, within: &Path) -> bool {
        if !target.is_file() {
            return false;
        }
        let is_shown = self.host.resolve(target).is_some_and(|real| {
            let is_safe = real.starts_with(within)
                && self.host.author_of(file).may_name(&real)
                && !may_hold_credentials(&real);
            (is_safe || self.is_visible(&real)) && self.show(target, Kind::Scripts).is_some()
        });
        if !is_shown {
            let target = self.host.display(&store::real_path(target));
            self.shown.notices.insert(format!(
                "{target}, which {} imports, stays outside. To show it, {}.",
                self.host.display(file),
                read_line(&target)
            ));
        }
        is_shown
    }
}

/// The paths that Markdown `text` imports. What is set as code is no import.
fn imports_in(text: &str) -> Vec<String> {
    // A space that is escaped is part of its path.
    let text = text.replace("\\ ", "\0");
    let mut imports = Vec::new();
    let mut is_in_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~") {
            is_in_block = !is_in_block;
        }
        if is_in_block {
            continue;
        }
        for word in line.split('`').step_by(2).flat_map(str::split_whitespace) {
            let Some(path) = word.trim_start_matches(['(', '*']).strip_prefix('@') else {
                continue;
            };
            let path = path.split('#').next().unwrap_or(path);
            imports.push(path.trim_end_matches(['.', ',', ';', ':', ')', '*']).replace('\0', " "));
        }
    }
    imports.retain(|path| !path.is_empty());
    imports
}

#[test]
fn imports_are_found_outside_code() {
    let text =
        "See @~/a.md, and (@b/c.md#part).\r\n`@no.md` me@no.md\n```\n@no.md\n```\n- @../d\\ e";
    assert_eq!(imports_in(text), ["~/a.md", "b/c.md", "../d e"]);
}
