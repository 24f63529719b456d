//! A project and its layers of config: found, read once, checked against the anchors, and approved.

#![forbid(unsafe_code)]

mod approved;
mod file;
mod fingerprint;
mod for_server;
mod init;
mod moved;
mod package_hosts;
mod programs;
mod review;
mod root;
mod save;
mod urls;
mod warnings;
mod worktree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config_layers::{Bases, Config, Document, Layer, McpServer, Name};
use host_context::HostContext;
use records::{Code, Refusal};
use store::{OnceWritable, Writable, real_path};
use trust_ledger::{Approved, Ledger, Pending};

pub use self::approved::{ApprovedProject, RunOptions, RunProject};
use self::file::ProjectFile;
pub use self::fingerprint::Fingerprint;
pub use self::init::Starter;
pub use self::programs::{Programs, Vetted, code_in};
pub use self::review::Review;
pub use self::root::repositories;
pub use self::save::{Saved, refuse_if_denied};
pub use self::urls::hosts_in;
pub use self::warnings::STARTUP_FILES;
use self::worktree::MainLocalLayer;

const REPO_FILE: &str = "airlock.toml";
const LOCAL_FILE: &str = "airlock.local.toml";

type ByLayer<T> = BTreeMap<Layer, T>;

/// Which config files count.
#[derive(Debug, Clone, Default)]
pub enum Selection {
    /// The global file, and those in the project root.
    #[default]
    Discover,
    /// The global file alone.
    GlobalOnly,
    /// This file alone. Its directory is the root.
    File(PathBuf),
}

/// A project's config files as they were read. Nothing in them is approved yet.
#[derive(Debug)]
pub struct Project {
    caller: HostContext,
    bases: Bases,
    ledger: Ledger,
    global: Option<Document>,
    files: Vec<ProjectFile>,
    /// Empty outside a linked worktree.
    main_local_layers: Vec<MainLocalLayer>,
    fingerprint: Fingerprint,
}

impl Project {
    /// Finds the root, and reads each selected file once.
    pub fn read(caller: HostContext, selection: &Selection) -> Result<Self, Refusal> {
        let ledger = Ledger::open(&caller.app_dirs)?;
        let (root, paths) = locate(&caller, &ledger, selection)?;
        let mut fingerprint = Fingerprint::default();
        let global = match selection {
            Selection::File(_) => None,
            _ => file::read_global(&caller.app_dirs.global_config, &mut fingerprint)?,
        };
        let files = paths.into_iter().map(|(layer, path)| ProjectFile::read(layer, path, &root));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        if let (Selection::File(path), [file]) = (selection, &*files)
            && !(file.exists() || ledger.knows(&file.path)?)
        {
            let cause = format!("--config {path:?}: there is no such file");
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Correct the path."));
        }
        let bases = Bases { home: caller.app_dirs.home.clone(), root };
        files.iter().for_each(|file| fingerprint.add(&file.path, file.bytes()));
        let main_local_layers = match selection {
            Selection::Discover => {
                MainLocalLayer::find(&ledger, &bases, &caller.directory, &files)?
            }
            Selection::GlobalOnly | Selection::File(_) => Vec::new(),
        };
        Ok(Self { caller, bases, ledger, global, files, main_local_layers, fingerprint })
    }

    /// The root alone. It reads no config.
    pub fn root(caller: &HostContext, selection: &Selection) -> Result<PathBuf, Refusal> {
        locate(caller, &Ledger::open(&caller.app_dirs)?, selection).map(|(root, _)| root)
    }

    /// The project root and the home directory.
    pub fn bases(&self) -> &Bases {
        &self.bases
    }

    /// Whether the working directory is one where no session would start, such as the home.
    pub fn is_in_no_project(&self) -> Result<bool, Refusal> {
        if check_not_home(&self.bases.root, &real_path(&self.bases.home), false).is_err() {
            return Ok(true);
        }
        Ok(!self.has_files()? && !exists(&self.bases.root.join(".git")))
    }

    /// Whether a project file exists, or was approved and is missing.
    fn has_files(&self) -> Result<bool, Refusal> {
        for file in &self.files {
            if file.exists() || self.ledger.knows(&file.path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The files that exist, lowest layer first.
    pub fn layers(&self) -> Vec<(Layer, &Path)> {
        let global = &*self.caller.app_dirs.global_config;
        let files = self.files.iter().filter(|file| file.exists());
        let global = self.global.iter().map(|_| (Layer::Global, global));
        global.chain(files.map(|file| (file.layer, &*file.path))).collect()
    }

    /// The merged config, approved or not. It is for showing: no session accepts it.
    pub fn preview(&self) -> Result<Config, Refusal> {
        let documents = self.files.iter().map(|file| file.document.as_ref().map_err(Clone::clone));
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        self.merge(documents.into_iter().flatten())
    }

    /// The global layer, `documents`, and in a worktree the main checkout's restrictions.
    fn merge<'a>(
        &'a self,
        documents: impl IntoIterator<Item = &'a Document>,
    ) -> Result<Config, Refusal> {
        let mut config = Config::merge(self.global.iter().chain(documents), &self.bases)?;
        for layer in &self.main_local_layers {
            layer.restrict(&mut config)?;
        }
        Ok(config)
    }

    /// The project, if each of its files is as the user approved it.
    pub fn approved(self) -> Result<ApprovedProject, Refusal> {
        // The others run only by themselves, so their grants are no session's.
        self.approved_with(|_, server| server.command.is_some())
    }

    fn approved_with(
        self,
        keeps_server: impl Fn(&Name, &McpServer) -> bool,
    ) -> Result<ApprovedProject, Refusal> {
        // Unapproved bytes choose only which refusal is given.
        let mut config = self.preview();
        config
            .iter_mut()
            .for_each(|config| config.mcp.retain(|name, server| keeps_server(name, &server.value)));
        self.check_root(config.as_ref().ok())?;
        let writable =
            config.as_ref().ok().map(|config| writable(&self.caller, &self.bases, config));
        let writable = writable.transpose()?;
        let (approved, pending) = self.admit(config.as_ref().ok())?;
        if !pending.is_empty() {
            return Err(Review::new(&self, approved, pending, config)?.refusal());
        }
        MainLocalLayer::remember(&self.main_local_layers, &self.ledger, &self.bases.root)?;
        let Self { caller, bases, mut fingerprint, .. } = self;
        for (name, bytes) in approved.values().flat_map(Approved::programs) {
            fingerprint.add_program(bases.root.join(name), bytes);
        }
        let (config, writable) = (config?, writable.unwrap_or_default());
        Ok(ApprovedProject { caller, bases, config, writable, approved, fingerprint })
    }

    /// What the user is to be shown before approving. Nothing, if all is approved already.
    pub fn review(&self) -> Result<Option<Review<'_>>, Refusal> {
        let config = self.preview()?;
        self.check_root(Some(&config))?;
        let (approved, pending) = self.admit(Some(&config))?;
        if pending.is_empty() {
            return Ok(None);
        }
        Review::new(self, approved, pending, Ok(config)).map(Some)
    }

    /// Forgets every approval of the project's files, and returns those that had one.
    pub fn revoke(&self) -> Result<Vec<&Path>, Refusal> {
        let mut revoked = Vec::new();
        for file in &self.files {
            revoked.extend(self.ledger.revoke(&file.path)?.then_some(&*file.path));
        }
        Ok(revoked)
    }

    fn admit(
        &self,
        config: Option<&Config>,
    ) -> Result<(ByLayer<Approved>, ByLayer<Pending>), Refusal> {
        let hide = config.map_or(&[][..], |config| &config.agent.hide);
        let home = real_path(&self.bases.home);
        let is_in_repository = root::repositories(&self.bases.root, &home, exists).next().is_some();
        let mut approved = ByLayer::new();
        let mut pending = ByLayer::new();
        for file in &self.files {
            let mut bundle = file.bundle(&self.bases, hide)?;
            // An agent can put back any version that stays approved, so only a file that differs
            // between branches has more than one.
            if file.layer == Layer::Repo && is_in_repository {
                bundle = bundle.keeping_earlier_versions();
            }
            if !worktree::means_the_same_in_main_checkout(file) {
                bundle = bundle.needing_own_approval();
            }
            let survives_move_from = |old_root: &Path| {
                moved::means_the_same(file.bytes().unwrap_or_default(), old_root, &self.bases)
            };
            match self.ledger.admit(bundle, survives_move_from)? {
                Ok(bytes) => {
                    approved.insert(file.layer, bytes);
                }
                Err(change) => {
                    pending.insert(file.layer, change);
                }
            }
        }
        Ok((approved, pending))
    }

    /// Until this has passed, the ledger and the global config may be the project's own forgeries.
    fn check_root(&self, config: Option<&Config>) -> Result<(), Refusal> {
        let (root, home) = (&self.bases.root, real_path(&self.bases.home));
        let allowed = config.and_then(|config| config.allow_home_root.as_ref());
        check_not_home(root, &home, allowed.is_some_and(|setting| setting.value))?;
        // A repository could otherwise keep a forged ledger beside a nested root.
        let repositories = root::repositories(root, &home, exists);
        Writable::new(repositories.chain([&**root]))?.check_anchors(&self.caller.app_dirs)
    }

    /// Where the root would be if this one had no project file.
    fn root_otherwise(&self) -> Result<&Path, Refusal> {
        let counts =
            |file: &Path| Ok(file.parent() != Some(&self.bases.root) && self.ledger.knows(file)?);
        root::find(&self.caller.directory, &real_path(&self.bases.home), exists, counts)
    }
}

/// Every place on the host that a sandbox can write, once it is known that none covers an anchor.
fn writable(caller: &HostContext, bases: &Bases, config: &Config) -> Result<Writable, Refusal> {
    let grants = config.write_grants().into_iter().filter(|grant| !is_session_tmp(grant));
    let writable = Writable::new(
        grants.chain([bases.root.clone()]).chain(git_repo::repository_outside(&bases.root)),
    )?;
    writable.check_anchors(&caller.app_dirs)?;
    let home = real_path(&bases.home);
    let repositories = root::repositories(&bases.root, &home, exists).map(Path::to_owned);
    Ok(writable.and_elsewhere(on_record(caller)?.chain(repositories)))
}

/// The places that earlier sandboxes could write.
fn on_record(caller: &HostContext) -> Result<impl Iterator<Item = PathBuf> + use<>, Refusal> {
    let home = real_path(&caller.app_dirs.home);
    let places = OnceWritable::read(&caller.app_dirs)?.into_paths();
    // One session with the home for its root would otherwise rule out every toolchain for good.
    Ok(places.filter(move |place| !home.starts_with(place)))
}

/// `PATH`, less each entry that any sandbox has been able to write. It needs no config.
pub fn safe_search_path(caller: &HostContext) -> Result<std::ffi::OsString, Refusal> {
    let writable = Writable::default().and_elsewhere(on_record(caller)?);
    let bases = Bases { home: caller.app_dirs.home.clone(), root: caller.directory.clone() };
    Ok(programs::Programs::new(caller, &bases, &writable, ByLayer::new()).search_path())
}

/// As a grant, `/tmp` always means the session's own.
pub fn is_session_tmp(grant: &Path) -> bool {
    grant == Path::new("/tmp")
}

/// The root's real path, and the project files to read in it.
fn locate(
    caller: &HostContext,
    ledger: &Ledger,
    selection: &Selection,
) -> Result<(PathBuf, Vec<(Layer, PathBuf)>), Refusal> {
    if let Selection::File(file) = selection {
        let path = caller.directory.join(file);
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
            let cause = format!("--config {file:?} does not name a file");
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Correct the path."));
        };
        let personal = name.as_encoded_bytes().ends_with(b".local.toml");
        let (root, layer) =
            (real_path(directory), if personal { Layer::Local } else { Layer::Repo });
        return Ok((root.clone(), vec![(layer, root.join(name))]));
    }
    let home = real_path(&caller.app_dirs.home);
    // A file on record still counts once it is deleted, or the deletion would go unseen. And one
    // that is to be left out must not choose the root unless it was approved.
    let discover = matches!(selection, Selection::Discover);
    let counts = |file: &Path| Ok((discover && exists(file)) || ledger.knows(file)?);
    let root = root::find(&caller.directory, &home, exists, counts)?;
    let files = match selection {
        Selection::Discover => {
            vec![(Layer::Repo, root.join(REPO_FILE)), (Layer::Local, root.join(LOCAL_FILE))]
        }
        _ => Vec::new(),
    };
    Ok((root.to_owned(), files))
}

fn check_not_home(root: &Path, home: &Path, allowed: bool) -> Result<(), Refusal> {
    let (cause, remedy) = if root.parent().is_none() {
        (
            "the project root would be the whole file system".into(),
            "Change to a project's directory.",
        )
    } else if home.starts_with(root) && !allowed {
        (
            format!("the project root would be {root:?}, with your whole home directory in it"),
            "Change to a project's directory, or set `allow_home_root = true` and move the XDG directories out of it.",
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(Code::ConfigInvalid, cause as String, remedy))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
