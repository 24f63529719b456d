//! All of one user's package settings: those in files, and those in variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use records::{Environment, is_made_of_words, to_kebab_case};
use serde_json::Value;

use crate::catalog::{
    GRADLE_HOME, Manager, NETRC, NODE_PREFIX, OTHER_VARIABLE_PREFIXES, PNPM_STORE,
    SETTINGS_VARIABLES, USER_FILES, UserFile,
};
use crate::expansion::{expand_maven_properties, expand_table};
use crate::filter::Findings;
use crate::formats::{Format, SCRIPT_KEY, Table, text_of};
use crate::keys::{Kind, kind_of_variable};
use crate::logins::{self, Login, LoginId};
use crate::merge::{overlay, overlay_joining_lists};
use crate::{STAND_IN, gradle, netrc};

/// Where no manager could find a package. It takes the place of the mirrors in a file that cannot be
/// read, so that their names do not go to the public registry instead.
const NOWHERE: &str = "https://settings-do-not-parse.invalid/";

/// The user's machine.
pub trait Host {
    /// The user's environment.
    fn env(&self) -> &Environment;
    /// The user's home directory.
    fn home(&self) -> &Path;
    /// The directory in which Node is installed.
    fn node_prefix(&self) -> Option<PathBuf>;
    /// The file at `path`, if there is one.
    fn read(&self, path: &Path) -> Option<HostFile>;
    /// The entries of a directory, in order.
    fn list(&self, directory: &Path) -> Vec<PathBuf>;
}

/// One of the user's files.
pub struct HostFile {
    /// Its text, unless it cannot be read.
    pub text: Option<String>,
    /// Whether no sandbox can have written it. Any other file may not name a variable or a CA.
    pub is_users_own: bool,
}

/// One file, or one manager's variables.
#[derive(Debug, Clone)]
pub struct Source {
    /// The file's path. Variables have none.
    pub path: Option<PathBuf>,
    /// Whether the file could not be read or parsed.
    pub is_unreadable: bool,
    pub(crate) findings: Findings,
}

/// A file for the sandbox's home.
#[derive(Debug, Clone)]
pub struct BroughtFile {
    /// Its place there.
    pub in_home: PathBuf,
    /// Whose file it is.
    pub manager: Manager,
    /// How it is written.
    pub format: Format,
    /// What it is to have.
    pub table: Table,
}

/// What the user has set for their package managers.
#[derive(Debug, Clone, Default)]
pub struct UserSettings {
    /// Where the settings were found. Each outranks those of its manager before it.
    pub sources: Vec<Source>,
    /// The files for the sandbox's home.
    pub files: Vec<BroughtFile>,
    /// The variables for the sandbox.
    pub variables: BTreeMap<String, String>,
    /// The files of root certificates that the settings name.
    pub certificates: Vec<PathBuf>,
    /// Where the user's pnpm keeps its packages.
    pub pnpm_store: Option<PathBuf>,
}

impl Source {
    /// Whose settings these are.
    pub fn manager(&self) -> Manager {
        self.findings.manager
    }

    /// Its logins.
    pub fn logins(&self) -> &[Login] {
        &self.findings.logins
    }

    /// Whether it plainly holds a credential, of use to a route or not.
    pub fn has_credential(&self) -> bool {
        self.findings.has_credential
    }

    /// The keys or variables that stay outside, apart from logins.
    pub fn left_out(&self) -> Vec<&str> {
        printable(self.findings.left_out.iter())
    }

    /// The keys or variables whose addresses have lost a part that could have been a token.
    pub fn cut_addresses(&self) -> Vec<&str> {
        printable(self.findings.cut.iter())
    }
}

/// A line with no `=` is read as a key, and may be a token that was pasted there.
fn printable<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let or_placeholder = |key: &'a String| {
        let is_name = is_made_of_words(key)
            || is_made_of_words(&key.to_ascii_lowercase())
            || is_camel_case(key);
        if is_name { key.as_str() } else { "a key that could be a secret" }
    };
    let mut names: Vec<_> = keys.map(or_placeholder).collect();
    names.dedup();
    names
}

/// Random letters also change case, but they do so after one or two.
fn is_camel_case(key: &str) -> bool {
    let spelled = to_kebab_case(key);
    is_made_of_words(&spelled) && spelled.len() > 4 * spelled.split('-').count()
}

impl UserSettings {
    /// Reads every manager's files and variables.
    pub fn read(host: &dyn Host) -> Self {
        let mut settings = Self::default();
        let mut gradle_properties = Table::new();
        for file in USER_FILES {
            let original = settings.read_file(host, file);
            if file.manager == Manager::Gradle {
                gradle_properties = original;
            } else if let Some(store) = original.get("store-dir").or(original.get("storeDir")) {
                settings.pnpm_store = locate(host, &text_of(store));
            }
        }
        settings.pnpm_store = settings.pnpm_store.take().or_else(|| locate(host, PNPM_STORE));
        settings.read_gradle_scripts(host, &gradle_properties);
        if let Some(path) = locate(host, NETRC)
            && let Some(text) = host.read(&path).and_then(|file| file.text)
        {
            let findings =
                Findings { logins: netrc::logins(&text), ..Findings::new(Manager::Netrc) };
            settings.sources.push(Source { path: Some(path), is_unreadable: false, findings });
        }
        for manager in Manager::all() {
            if let Some(prefix) = manager.variable_prefix() {
                settings.read_variables(host, manager, prefix);
            }
        }
        for (manager, prefix) in OTHER_VARIABLE_PREFIXES {
            settings.read_variables(host, manager, prefix);
        }
        settings
    }

    /// The login that `id` means.
    pub fn login(&self, id: &LoginId) -> Option<&Login> {
        let mut logins = self.sources.iter().flat_map(Source::logins);
        logins.rfind(|login| login.id.is_same_as(id) && login.variable().is_none())
    }

    /// Gives the sandbox a stand-in for a login that a route attaches, if its manager would
    /// otherwise not send the request.
    pub fn add_stand_in(&mut self, id: &LoginId) {
        if id.manager == Manager::Cargo {
            let name = id.registry.to_ascii_uppercase().replace('-', "_");
            self.variables.insert(format!("CARGO_REGISTRIES_{name}_TOKEN"), STAND_IN.into());
            let provider = format!("CARGO_REGISTRIES_{name}_CREDENTIAL_PROVIDER");
            self.variables.insert(provider, "cargo:token".into());
        }
        let key = self.login(id).map(|login| login.key.clone()).unwrap_or_default();
        let mut nested = Value::from(STAND_IN);
        for name in key.into_iter().rev() {
            nested = Table::from_iter([(name, nested)]).into();
        }
        let is_yarns = |file: &&mut BroughtFile| file.in_home == Path::new(".yarnrc.yml");
        if let (Value::Object(nested), Some(file)) = (nested, self.files.iter_mut().find(is_yarns))
        {
            overlay(&mut file.table, nested);
        }
    }

    /// Has pnpm keep its packages at `store`.
    pub fn set_pnpm_store(&mut self, store: &str) {
        for file in self.files.iter_mut().filter(|file| file.manager == Manager::Pnpm) {
            match file.in_home.file_name().and_then(|name| name.to_str()) {
                Some("rc") => drop(file.table.insert("store-dir".into(), store.into())),
                Some("config.yaml") => drop(file.table.insert("storeDir".into(), store.into())),
                _ => {}
            }
        }
    }

    /// Reads each of the places of one file. Returns all that they have, secrets included.
    fn read_file(&mut self, host: &dyn Host, file: &UserFile) -> Table {
        let UserFile { manager, format, .. } = *file;
        let mut original = Table::new();
        let mut kept = Table::new();
        for path in file.places.iter().flat_map(|place| files_at(host, place)) {
            let Some(HostFile { text, is_users_own }) = host.read(&path) else { continue };
            let parsed = text.and_then(|text| format.parse(&text));
            let is_unreadable = parsed.is_none();
            let mut table = parsed.unwrap_or_else(|| leading_nowhere(manager, format));
            if is_users_own {
                if manager == Manager::Maven {
                    table = expand_maven_properties(table, host.home());
                }
                table = expand_table(table, manager, host.env());
            }

            let mut findings = Findings::new(manager);
            let filtered = findings.read_table(&table);
            // The sandbox reads the system's files itself, unless they hold a credential.
            if path.starts_with("/etc") && (is_unreadable || findings.logins.is_empty()) {
                findings.left_out.clear();
                findings.certificates.clear();
                if is_unreadable {
                    continue;
                }
            } else if manager == Manager::Conda {
                overlay_joining_lists(&mut kept, filtered);
            } else {
                overlay(&mut kept, filtered);
            }
            if is_unreadable {
                findings.mirrors.clear();
            }
            if is_users_own {
                self.add_certificates(host, &findings);
            }
            overlay(&mut original, table);
            self.sources.push(Source { path: Some(path), is_unreadable, findings });
        }

        // Programs are installed into the private home, and not where the user's are.
        kept.remove("prefix");
        if let Some(in_home) = file.in_home {
            self.files.push(BroughtFile { in_home: in_home.into(), manager, format, table: kept });
        }
        original
    }

    fn read_gradle_scripts(&mut self, host: &dyn Host, properties: &Table) {
        let Some(directory) = locate(host, GRADLE_HOME) else { return };
        let mut paths = vec![directory.join("init.gradle"), directory.join("init.gradle.kts")];
        paths.extend(host.list(&directory.join("init.d")));
        paths.retain(|path| path.extension().is_some_and(|it| it == "gradle" || it == "kts"));

        for path in paths {
            let Some(HostFile { text, is_users_own }) = host.read(&path) else { continue };
            let look_up = |name: &str| {
                let variable = host.env().non_empty(name).and_then(|value| value.to_str());
                let value = properties.get(name).map(text_of).or(variable.map(str::to_owned));
                if is_users_own { value } else { None }
            };
            let is_unreadable = text.is_none();
            let text = text.unwrap_or("error(\"this script could not be read\")".into());
            let mut findings = Findings::new(Manager::Gradle);
            let script =
                gradle::read_script(text.trim_start_matches('\u{feff}'), &mut findings, &look_up);
            self.variables.extend(script.variables.into_iter().map(|name| (name, STAND_IN.into())));

            self.files.push(BroughtFile {
                in_home: Path::new(".gradle").join(path.strip_prefix(&directory).unwrap_or(&path)),
                manager: Manager::Gradle,
                format: Format::Script,
                table: Table::from_iter([(SCRIPT_KEY.into(), script.text.into())]),
            });
            self.sources.push(Source { path: Some(path), is_unreadable, findings });
        }
    }

    fn read_variables(&mut self, host: &dyn Host, manager: Manager, prefix: &str) {
        let mut findings = Findings::new(manager);
        let mut table = Table::new();
        for (name, value) in host.env().iter() {
            let Some(name) = name.to_str() else { continue };
            let Some(value) = value.to_str() else { continue };
            let Some((start, key)) = name.split_at_checked(prefix.len()) else { continue };
            let could_be_gos = name.starts_with("GO") || name.starts_with("CGO");
            if !start.eq_ignore_ascii_case(prefix) || (manager == Manager::Go && !could_be_gos) {
                continue;
            }
            table.insert(key.into(), value.into());

            let kind = kind_of_variable(manager, key);
            // Programs set many variables of their own that start in these ways.
            let is_surely_setting = prefix.contains("CONFIG") && start == prefix
                || [Manager::Pip, Manager::Uv, Manager::Yarn, Manager::Gradle].contains(&manager)
                || SETTINGS_VARIABLES.iter().any(|start| name.starts_with(start));
            let is_prefix = key.eq_ignore_ascii_case("prefix");
            if !is_prefix
                && (kind.is_some() || is_surely_setting)
                && (kind != Some(Kind::Mirror) || !value.is_empty())
                && let Some(kept) = findings.filter_text(name, kind, value)
            {
                self.variables.insert(name.into(), kept);
            }
        }
        if !table.is_empty() {
            findings.logins.extend(logins::in_variables(manager, &table));
            self.add_certificates(host, &findings);
            self.sources.push(Source { path: None, is_unreadable: false, findings });
        }
    }

    fn add_certificates(&mut self, host: &dyn Host, findings: &Findings) {
        self.certificates
            .extend(findings.certificates.iter().filter_map(|path| locate(host, path)));
    }
}

/// Settings under which `manager` can fetch nothing.
fn leading_nowhere(manager: Manager, format: Format) -> Table {
    let value = match (manager, format) {
        (Manager::Yarn, Format::Yaml) => serde_json::json!({ "npmRegistryServer": NOWHERE }),
        (Manager::Bun, _) => serde_json::json!({ "install": { "registry": NOWHERE } }),
        (Manager::Pip, _) => serde_json::json!({ "global.index-url": NOWHERE }),
        (Manager::Uv, _) => serde_json::json!({ "no-index": true }),
        (Manager::Go, _) => serde_json::json!({ "GOPROXY": "off" }),
        (Manager::Cargo, _) => serde_json::json!({ "net": { "offline": true } }),
        (Manager::Maven | Manager::Conda, _) => serde_json::json!({ "offline": "true" }),
        (Manager::Gradle | Manager::Netrc, _) => serde_json::json!({}),
        _ => serde_json::json!({ "registry": NOWHERE }),
    };
    value.as_object().cloned().unwrap_or_default()
}

/// The file at `place`, or if that ends with `/*`, the YAML files in that directory.
fn files_at(host: &dyn Host, place: &str) -> Vec<PathBuf> {
    let Some(directory) = place.strip_suffix("/*") else {
        return Vec::from_iter(locate(host, place));
    };
    let mut paths = locate(host, directory).map(|path| host.list(&path)).unwrap_or_default();
    paths.retain(|path| path.extension().is_some_and(|it| it == "yml" || it == "yaml"));
    paths
}

/// The path of the first alternative in `place` whose variable is set.
fn locate(host: &dyn Host, place: &str) -> Option<PathBuf> {
    for alternative in place.split('|') {
        let (start, rest) = alternative.split_once('/').unwrap_or((alternative, ""));
        let directory = match start.strip_prefix('$') {
            Some(NODE_PREFIX) => host.node_prefix(),
            Some(variable) => host.env().non_empty(variable).map(PathBuf::from),
            None if start == "~" => Some(host.home().to_owned()),
            None => return Path::new(alternative).is_absolute().then(|| alternative.into()),
        };
        if let Some(directory) = directory.filter(|directory| directory.is_absolute()) {
            return Some(if rest.is_empty() { directory } else { directory.join(rest) });
        }
    }
    None
}
