//! Reads a project's layers of config, each file once, and merges them.

use std::path::{Path, PathBuf};

use config_layers::{Config, Document, Layer, MAX_CONFIG_SIZE, PathBases};
use host_context::HostContext;
use records::{Code, Refusal};
use store::{Links, ReadOnce, real_path};
use trust_ledger::Ledger;

use crate::fingerprint::Fingerprint;
use crate::project_file::{ProjectFile, log_layer};
use crate::root::{self, HomeAsRoot, Selection, exists};
use crate::worktree::MainLocalLayer;

/// A project's config files as they were read. Nothing in them is approved yet.
#[derive(Debug)]
pub struct Project {
    pub(crate) host: HostContext,
    pub(crate) bases: PathBases,
    pub(crate) ledger: Ledger,
    /// The global layer, if it was selected and exists.
    global: Option<Document>,
    /// The selected project files, lowest layer first, including those that do not exist.
    pub(crate) files: Vec<ProjectFile>,
    /// The main checkout's local layers. It is empty outside a linked worktree.
    pub(crate) main_local_layers: Vec<MainLocalLayer>,
    pub(crate) fingerprint: Fingerprint,
}

impl Project {
    /// Finds the root, and reads each selected file once.
    pub fn read(host: HostContext, selection: &Selection) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("read config").entered();
        let ledger = Ledger::open(&host.app_dirs)?;
        let location = root::locate(&host, &ledger, selection)?;
        let bases = PathBases { home: host.app_dirs.home.clone(), root: location.root };
        let mut fingerprint = Fingerprint::default();

        let global = match selection {
            Selection::Discover | Selection::GlobalOnly => {
                read_global(&host.app_dirs.global_config, &mut fingerprint)?
            }
            Selection::File(_) => None,
        };

        let mut files = Vec::new();
        for (layer, path) in location.files {
            let file = ProjectFile::read(layer, path, &bases.root)?;
            fingerprint.add_config(&file.path, file.bytes());
            files.push(file);
        }
        if let Selection::File(path) = selection
            && !any_exists_or_was_approved(&files, &ledger)?
        {
            let cause = format!("--config {path:?}: there is no such file");
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Correct the path."));
        }

        let main_local_layers = match selection {
            Selection::Discover => MainLocalLayer::find(&ledger, &bases, &host.directory, &files)?,
            Selection::GlobalOnly | Selection::File(_) => Vec::new(),
        };
        let mut project =
            Self { host, bases, ledger, global, files, main_local_layers, fingerprint };
        if matches!(selection, Selection::Discover)
            && let Some(path) = project.shared_local_path()?
        {
            project.fingerprint.add_shared_config(&path);
        }
        Ok(project)
    }

    /// Finds the root alone, and reads no config.
    pub fn root(host: &HostContext, selection: &Selection) -> Result<PathBuf, Refusal> {
        let ledger = Ledger::open(&host.app_dirs)?;
        Ok(root::locate(host, &ledger, selection)?.root)
    }

    /// Whether `directory` has what makes one a root: a config file, or a `.git`.
    pub fn is_marked_as_root(directory: &Path) -> bool {
        [root::REPO_FILE, root::LOCAL_FILE, ".git"]
            .iter()
            .any(|name| root::exists(&directory.join(name)))
    }

    /// The project root and the home directory.
    pub fn bases(&self) -> &PathBases {
        &self.bases
    }

    /// Whether the working directory is one where no session would start, such as the home.
    pub fn is_in_no_project(&self) -> Result<bool, Refusal> {
        if self.root_is_too_wide() {
            return Ok(true);
        }
        Ok(!self.has_files()? && !self.root_is_repository())
    }

    /// The files that exist, lowest layer first.
    pub fn layers(&self) -> Vec<(Layer, &Path)> {
        let mut layers = Vec::new();
        if self.global.is_some() {
            layers.push((Layer::Global, self.host.app_dirs.global_config.as_path()));
        }
        for file in &self.files {
            if file.exists() {
                layers.push((file.layer, file.path.as_path()));
            }
        }
        if let Some(shared) = self.shared_layer() {
            let index = layers.partition_point(|(layer, _)| *layer < Layer::Local);
            layers.insert(index, (Layer::Local, shared.path.as_path()));
        }
        layers
    }

    /// The merged config, approved or not. It is only for showing: no session accepts it.
    pub fn preview(&self) -> Result<Config, Refusal> {
        let mut documents = Vec::new();
        for file in &self.files {
            match &file.document {
                Ok(Some(document)) => documents.push(document),
                Ok(None) => {}
                Err(refusal) => return Err(refusal.clone()),
            }
        }
        self.merge_with_shared_layer(&documents)
    }

    /// The main checkout's local layer, if this is a worktree that shares all of it.
    pub(crate) fn shared_layer(&self) -> Option<&MainLocalLayer> {
        self.main_local_layers.iter().find(|layer| layer.shared.is_some())
    }

    /// Where the main checkout's local file is, or would be, if this is a worktree that shares it.
    pub(crate) fn shared_local_path(&self) -> Result<Option<PathBuf>, Refusal> {
        let path = self.ledger.shared_path(&self.bases.root.join(root::LOCAL_FILE))?;
        let mut only_restricting =
            self.main_local_layers.iter().filter(|layer| layer.shared.is_none());
        Ok(path.filter(|path| only_restricting.all(|layer| layer.path != *path)))
    }

    /// Like [`merge`](Self::merge), with the grants of a shared local layer too. That lies between
    /// the repo layer and the worktree's own local file.
    pub(crate) fn merge_with_shared_layer(
        &self,
        documents: &[&Document],
    ) -> Result<Config, Refusal> {
        let Some(shared) = self.shared_layer() else { return self.merge(documents) };
        let layers = self.global.iter().chain([&shared.document]).chain(documents.iter().copied());
        let mut config = match Config::merge(layers, &self.bases) {
            Ok(config) => config,
            // It may not fit this branch's `airlock.toml`, as when that lacks a label which it uses.
            Err(refusal) => {
                let mut config = self.merge(documents)?;
                config.notes.push(format!(
                    "nothing that the main checkout's local layer grants holds here: {}",
                    refusal.cause()
                ));
                return Ok(config);
            }
        };
        for layer in &self.main_local_layers {
            match layer.shared {
                Some(_) => layer.adapt(&mut config)?,
                None => layer.restrict(&mut config)?,
            }
        }
        Ok(config)
    }

    /// Merges the global layer, `documents`, and in a worktree the main checkout's restrictions.
    pub(crate) fn merge(&self, documents: &[&Document]) -> Result<Config, Refusal> {
        let layers = self.global.iter().chain(documents.iter().copied());
        let mut config = Config::merge(layers, &self.bases)?;
        for layer in &self.main_local_layers {
            layer.restrict(&mut config)?;
        }
        Ok(config)
    }

    /// Whether a project file exists, was approved and is now missing, or is shared with this worktree.
    pub(crate) fn has_files(&self) -> Result<bool, Refusal> {
        Ok(self.shared_layer().is_some() || any_exists_or_was_approved(&self.files, &self.ledger)?)
    }

    /// Whether the root is `/`, or has the home directory in it.
    pub(crate) fn root_is_too_wide(&self) -> bool {
        let home = real_path(&self.bases.home);
        root::check_not_too_wide(&self.bases.root, &home, HomeAsRoot::Refused).is_err()
    }

    /// Whether the root is the top of a git repository.
    pub(crate) fn root_is_repository(&self) -> bool {
        exists(&self.bases.root.join(".git"))
    }
}

fn any_exists_or_was_approved(files: &[ProjectFile], ledger: &Ledger) -> Result<bool, Refusal> {
    for file in files {
        if file.exists() || ledger.expects_file(&file.path)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads the global layer. It needs no approval, so no other user may be able to write it.
pub(crate) fn read_global(
    path: &Path,
    fingerprint: &mut Fingerprint,
) -> Result<Option<Document>, Refusal> {
    let file = ReadOnce::open(path, Links::Follow, MAX_CONFIG_SIZE)
        .map_err(|error| error.refusal(path, Code::ConfigInvalid))?;
    log_layer(Layer::Global, path, file.as_ref());
    fingerprint.add_config(path, file.as_ref().map(ReadOnce::bytes));

    match file {
        None if path.is_symlink() => Err(Refusal::new(
            Code::ConfigInvalid,
            format!("the global config {path:?} is a link that leads nowhere"),
            "Repair the link, or remove it.",
        )),
        None => Ok(None),
        Some(file) if file.others_can_write() => Err(Refusal::new(
            Code::AnchorUnsafe,
            format!("another user can write the global config {path:?}"),
            "Check what is in it, make it yours, and `chmod o-w` it.",
        )),
        Some(file) => Document::parse(Layer::Global, path, file.bytes()).map(Some),
    }
}
