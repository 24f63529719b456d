//! Finds and reads the config files of MCP clients.

use std::path::{Path, PathBuf};

use host_context::HostContext;
use mcp_guard::{Client, ConfigFile, ServerEntry};
use project::{Project, Selection};
use records::{Code, Refusal};
use store::{Links, ReadOnce, WritablePaths, real_path};

/// This is large because Claude Code keeps its history in the same file.
pub(crate) const MAX_FILE_SIZE: usize = 1 << 30;

/// Which clients' files to look at.
#[derive(Debug, Clone, Default)]
pub struct ClientSelection {
    /// The clients. If this is empty, every client counts.
    pub clients: Vec<Client>,
    /// Whether to include the checked-in files of the project in the working directory.
    pub includes_project_files: bool,
}

/// One client's file, and the servers in it.
#[derive(Debug)]
pub(crate) struct ClientFile {
    pub(crate) client: Client,
    /// Its real path.
    pub(crate) path: PathBuf,
    /// The root of the project that it lies in, or `None` for one of the user's own files.
    pub(crate) project_root: Option<PathBuf>,
    pub(crate) entries: Vec<ServerEntry>,
}

/// All the selected files that exist.
#[derive(Debug, Default)]
pub(crate) struct ClientFiles {
    pub(crate) files: Vec<ClientFile>,
    /// A refusal for each file that could not be read.
    pub(crate) problems: Vec<Refusal>,
}

impl ClientFiles {
    pub(crate) fn read(host: &HostContext, selection: &ClientSelection) -> Result<Self, Refusal> {
        let project_root =
            if selection.includes_project_files { current_project_root(host)? } else { None };
        // The project's agent may have replaced a checked-in file with a link.
        let writable = WritablePaths::new(&project_root)?;

        let mut found = Self::default();
        for client in Client::all() {
            if !selection.clients.is_empty() && !selection.clients.contains(&client) {
                continue;
            }
            for path in client.user_files(&host.app_dirs.home, &host.env) {
                found.add(client, &path, None, &writable);
            }
            if let Some(root) = &project_root {
                for path in client.project_files(root) {
                    found.add(client, &path, Some(root), &writable);
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, client: Client, path: &Path, root: Option<&Path>, writable: &WritablePaths) {
        if !path.exists() {
            return;
        }
        match ClientFile::read(client, path, root, writable) {
            Ok(file) => {
                tracing::debug!(%client, ?path, servers = file.entries.len(), "read a client's file");
                // Links can lead two clients to one file.
                if self.files.iter().all(|known| known.path != file.path) {
                    self.files.push(file);
                }
            }
            Err(refusal) => self.problems.push(refusal),
        }
    }
}

impl ClientFile {
    fn read(
        client: Client,
        path: &Path,
        project_root: Option<&Path>,
        writable: &WritablePaths,
    ) -> Result<Self, Refusal> {
        let path = writable.resolve_safely(path)?.real;
        let file = ReadOnce::open(&path, Links::Refuse, MAX_FILE_SIZE)
            .map_err(|error| error.refusal(&path, Code::ConfigInvalid))?;
        let entries = parse(client, &path, file.as_ref().map_or(&[], ReadOnce::bytes))?.entries();
        Ok(Self { client, path, project_root: project_root.map(Path::to_owned), entries })
    }
}

/// Parses the `bytes` of a client's file at `path`.
pub(crate) fn parse<'a>(
    client: Client,
    path: &Path,
    bytes: &'a [u8],
) -> Result<ConfigFile<'a>, Refusal> {
    ConfigFile::parse(client, path, bytes).map_err(|problem| {
        let cause = format!("{path:?} was left alone: {problem}");
        Refusal::new(Code::ConfigInvalid, cause, "Correct it, and run this again.")
    })
}

/// The root of the project in the working directory, unless that would have the home in it.
fn current_project_root(host: &HostContext) -> Result<Option<PathBuf>, Refusal> {
    let root = Project::root(host, &Selection::Discover)?;
    if real_path(&host.app_dirs.home).starts_with(&root) {
        return Ok(None);
    }
    Ok(Some(root))
}
