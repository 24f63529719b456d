//! The modules, lists and logs that a script mentions, in whatever language.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use host_context::may_hold_credentials;
use store::real_path;

use super::mentions::{
    is_data, is_log, is_script, lists_dependencies, names_in, paths_in, reading_lines,
    without_comments,
};
use super::search::{HookSearch, ShellText, Wanted, is_package};
use crate::host::{Author, children};
use crate::shown::view::Kind;

/// How many directories above a script its package may start.
const MAX_PACKAGE_DEPTH: usize = 3;
/// The directories beside a script that come along if it mentions them.
const LIBRARIES: &[&str] = &["common", "dist", "helpers", "lib", "libs", "shared", "src", "utils"];

impl HookSearch<'_, '_, '_> {
    /// Shows the other scripts that the one at `path` runs, and the files that it mentions.
    pub(super) fn search_script(&mut self, path: &Path) {
        let host = self.host;
        let Some(real) = host.resolve(path) else { return };
        let is_installed = real.starts_with("/usr") || real.starts_with(&host.project_root);
        if is_installed || !self.searched.insert(real.clone()) {
            return;
        }
        let Some(text) = host.read_script(&real) else { return };
        let Some(own_directory) = real.parent() else { return };
        let author = host.author_of(&real);
        let is_shell_script = text.lines().next().is_some_and(|first| first.ends_with("sh"))
            || real.extension().is_some_and(|it| it.to_string_lossy().ends_with("sh"));
        if is_shell_script {
            let wanted = if self.wanted == Wanted::Code { Wanted::Code } else { Wanted::Used };
            let directory = Some(own_directory);
            self.show_named(ShellText { text: &text, author: &author, wanted, directory });
        } else if let Some(package) = self.package_around(&real) {
            self.show_package(package, Some(&real), &author);
        }
        if lists_dependencies(&text) {
            self.lacking.fetching.push("uvx dependency".into());
        }
        // A script that calls another host most often only sends word of what it has decided.
        let text = without_comments(&text);
        let is_local = |line: &&str| line.contains("//localhost") || line.contains("//127.0.0.1");
        self.lacking.fetching.extend(text.lines().filter(is_local).map(String::from));

        let directories: BTreeSet<&Path> =
            path.parent().into_iter().chain([own_directory]).collect();
        for directory in directories {
            let has_modules = self.show_neighbours(directory, path, &text, &author);
            if has_modules && real.extension().is_some_and(|extension| extension == "py") {
                self.let_python_import_from(directory);
            }
        }
        let named = self.profile.state.iter().filter(|it| text.contains(&*it.to_string_lossy()));
        let agents_directories: Vec<PathBuf> = named.map(|state| host.locate(state)).collect();
        let read = paths_in(&reading_lines(&text));
        for word in paths_in(&text) {
            for mentioned in self.places_for(&word, own_directory, &agents_directories) {
                if !is_data(&mentioned) || read.contains(&word) {
                    self.show_mentioned(&mentioned, own_directory, &author);
                }
            }
        }
    }

    /// Shows the code in `directory` that the `script` there mentions in its `text`. Returns whether
    /// there is any.
    fn show_neighbours(
        &mut self,
        directory: &Path,
        script: &Path,
        text: &str,
        author: &Author,
    ) -> bool {
        let names = names_in(text);
        let mut has_code = false;
        for entry in children(directory) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let stem = entry.file_stem().unwrap_or_default().to_string_lossy();
            if entry.is_dir() {
                let is_library = LIBRARIES.contains(&&*name) || entry.join("__init__.py").exists();
                let is_needed = (is_library && names.contains(&*name))
                    || (name == "node_modules"
                        && (names.contains("require") || names.contains("import")));
                if is_needed && directory != self.host.path {
                    self.show_file(&entry, author, Kind::Scripts);
                    has_code = true;
                }
            } else if is_script(&entry) && (names.contains(&*name) || names.contains(&*stem)) {
                self.show_file(&entry, author, Kind::Program);
                has_code |= entry.file_name() != script.file_name();
            }
        }
        has_code
    }

    /// The existing files that `word` may stand for, in a script in `directory` that also names
    /// these directories of the agent's.
    fn places_for(
        &self,
        word: &str,
        directory: &Path,
        agents_directories: &[PathBuf],
    ) -> Vec<PathBuf> {
        let relative = word.trim_start_matches('/');
        let mut places = Vec::from_iter(self.host.absolute(word));
        if relative.starts_with('.')
            && !relative.starts_with("..")
            && !relative.starts_with("./")
            && relative.contains('/')
        {
            places.push(self.host.path.join(relative));
        }
        // A log may be still to come, if it is clear where.
        if is_log(Path::new(word)) && word.starts_with('~') {
            return places;
        }
        places.push(directory.join(relative));
        if word.starts_with("../") {
            places.extend(
                ["js", "ts"].map(|extension| directory.join(format!("{word}.{extension}"))),
            );
        } else {
            places.extend(agents_directories.iter().map(|own| own.join(relative)));
        }
        places.retain(|place| place.is_file());
        places
    }

    /// Shows a file that a script in `directory` mentions, if it plainly belongs to that script.
    fn show_mentioned(&mut self, path: &Path, directory: &Path, author: &Author) {
        let real = real_path(path);
        if self.is_agents_own(path) {
            return;
        }
        if is_log(path) {
            return self.prepare_log(path);
        }
        if is_script(path) && path.starts_with(directory) {
            return self.show_file(path, author, Kind::Program);
        }
        // A guard mentions the credentials that it protects, and does not read them.
        if !is_data(path) || self.wanted == Wanted::Code || may_hold_credentials(&real) {
            return;
        }
        let is_beside_it = real.starts_with(directory) && directory != real_path(&self.host.path);
        let mut own = self.profile.state.iter().map(|state| real_path(&self.host.locate(state)));
        if is_beside_it || own.any(|state| real.parent() == Some(&state)) {
            self.show_file(path, author, Kind::Scripts);
        } else if real.starts_with(real_path(&self.host.path)) {
            self.note_missing(path);
        }
    }

    /// The package that the script at the real path is part of.
    fn package_around<'p>(&self, real: &'p Path) -> Option<&'p Path> {
        let above = real.ancestors().skip(1).take(MAX_PACKAGE_DEPTH);
        above.take_while(|it| !self.holds_more_than_scripts(it)).find(|it| is_package(it))
    }

    /// Python finds a module by listing its directory, which only a mount or a grant allows.
    fn let_python_import_from(&mut self, directory: &Path) {
        if self.view.sandbox.backend.has_mounts() || self.view.is_visible(&real_path(directory)) {
            return;
        }
        if self.holds_more_than_scripts(directory) {
            self.note_missing(directory);
        } else {
            self.view.sandbox.toolchains.allow_listing(directory);
        }
    }
}
