//! What only the agent's sandbox is shown: test browsers, and what its own config or project names.

use std::path::{Path, PathBuf};

use super::listing::{entries, expand};
use super::names::TreeKind;
use super::state::Toolchains;

/// A tool that downloads browsers into a directory of its own.
struct BrowserCache {
    /// The variable that moves that directory.
    variable: &'static str,
    /// Its usual name, in the user's cache.
    name: &'static str,
    /// A file or directory that each browser's directory has. The directories beside them can be
    /// profiles, with cookies.
    markers: &'static [&'static str],
}

const BROWSER_CACHES: &[BrowserCache] = &[
    BrowserCache {
        variable: "PLAYWRIGHT_BROWSERS_PATH",
        name: "ms-playwright",
        markers: &["*/INSTALLATION_COMPLETE"],
    },
    BrowserCache {
        variable: "PUPPETEER_CACHE_DIR",
        name: "puppeteer",
        markers: &["chrome/*/chrome-*", "chrome-headless-shell/*/chrome-*", "firefox/*/firefox"],
    },
    BrowserCache { variable: "CYPRESS_CACHE_FOLDER", name: "Cypress", markers: &["*/Cypress"] },
];

const USUAL_CACHE: &str = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };

impl Toolchains<'_> {
    /// Offers the browsers that Playwright and its like have downloaded. Returns the variables that
    /// lead to those which are not in their usual place.
    pub fn add_browsers(&mut self) -> Vec<(&'static str, PathBuf)> {
        let host = self.spec.host;
        let mut variables = Vec::new();
        for cache in BROWSER_CACHES {
            let usual = host.app_dirs.home.join(USUAL_CACHE).join(cache.name);
            let in_moved_cache =
                host.env.non_empty("XDG_CACHE_HOME").map(|moved| Path::new(moved).join(cache.name));
            let mut places = Vec::from_iter(host.env.non_empty(cache.variable).map(Into::into));
            places.extend(in_moved_cache);
            places.push(usual);
            let Some(directory) = places.into_iter().find(|place| place.is_dir()) else { continue };

            let mut is_any_offered = false;
            for marker in cache.markers.iter().flat_map(|marker| expand(&directory, marker)) {
                if marker.exists()
                    && let Some(browser) = marker.parent()
                {
                    is_any_offered |= self.offer(browser).is_some();
                }
            }
            if is_any_offered
                && store::real_path(&directory) != self.home.join(USUAL_CACHE).join(cache.name)
            {
                variables.push((cache.variable, directory));
            }
        }
        variables
    }

    /// Offers the installation of which `interpreter` is the `bin/python`. It returns false, and
    /// offers nothing, if that is no installed Python.
    pub fn add_python(&mut self, interpreter: &Path) -> bool {
        let Some(resolved) = self.resolve(interpreter) else { return false };
        let Some(prefix) = resolved.real.ancestors().nth(2) else { return false };
        let has_library =
            entries(&prefix.join("lib")).iter().any(|it| it.path.join("os.py").is_file());
        if !has_library {
            return false;
        }
        self.add_tree(prefix, TreeKind::Release);
        self.offer(interpreter).is_some()
    }

    /// Offers a directory that the config has put on `PATH`.
    pub fn add_to_search_path(&mut self, directory: &Path) {
        self.add_directory_of_programs(directory);
    }

    /// Whether the real directory is an install tree, of which the parts that run are offered.
    pub fn shows_parts_of(&self, real: &Path) -> bool {
        self.offered.values().any(|offered| offered.parent() == Some(real)) && !self.is_shared(real)
    }
}
