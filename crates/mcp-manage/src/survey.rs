//! Finds and reads the clients' config files.

use std::path::{Path, PathBuf};

use host_context::HostContext;
use mcp_guard::{Client, ConfigFile, Entry};
use records::{Code, Refusal};
use store::{Links, ReadOnce, Writable, real_path};

use project::{Project, Selection};

/// Claude Code's file holds its history too.
pub(super) const MAX_FILE_SIZE: usize = 64 << 20;

/// Which files to look at.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    /// With none, every client's.
    pub clients: Vec<Client>,
    /// Also the checked-in files of the project in the working directory.
    pub project: bool,
}

/// One client's file, and its servers.
#[derive(Debug)]
pub(super) struct Found {
    pub(super) client: Client,
    /// Its real path.
    pub(super) path: PathBuf,
    /// The project that it is checked in to, if it is.
    pub(super) root: Option<PathBuf>,
    pub(super) entries: Vec<Entry>,
}

/// The files that can be read, and a refusal for each that cannot.
pub(super) fn survey(
    caller: &HostContext,
    reach: &Reach,
) -> Result<(Vec<Found>, Vec<Refusal>), Refusal> {
    let root = reach.project.then(|| Project::root(caller, &Selection::Discover)).transpose()?;
    let root = root.filter(|root| !real_path(&caller.app_dirs.home).starts_with(root));
    let writable = Writable::new(&root)?;
    let (mut found, mut problems) = (Vec::<Found>::new(), Vec::new());
    for client in
        Client::all().filter(|client| reach.clients.is_empty() || reach.clients.contains(client))
    {
        let own = client
            .user_files(&caller.app_dirs.home, &caller.env)
            .into_iter()
            .map(|path| (path, None));
        let checked_in = root.iter().flat_map(|root| {
            client.project_files(root).into_iter().map(move |path| (path, Some(root)))
        });
        for (path, root) in own.chain(checked_in).filter(|(path, _)| path.exists()) {
            let read = writable
                .resolve_safely(&path)
                .and_then(|place| Ok((read(client, &place.real)?, place.real)));
            match read {
                Ok((_, path)) if found.iter().any(|known| known.path == path) => {}
                Ok((entries, path)) => {
                    found.push(Found { client, path, root: root.cloned(), entries })
                }
                Err(refusal) => problems.push(refusal),
            }
        }
    }
    Ok((found, problems))
}

fn read(client: Client, path: &Path) -> Result<Vec<Entry>, Refusal> {
    let file = ReadOnce::open(path, Links::Refuse, MAX_FILE_SIZE)
        .map_err(|error| error.refusal(path, Code::ConfigInvalid))?;
    parse(client, path, file.as_ref().map_or(&[], ReadOnce::bytes)).map(|file| file.entries())
}

pub(super) fn parse(client: Client, path: &Path, bytes: &[u8]) -> Result<ConfigFile, Refusal> {
    ConfigFile::parse(client, path, bytes).map_err(|problem| {
        Refusal::new(
            Code::ConfigInvalid,
            format!("{path:?} was left alone: {problem}"),
            "Correct it, and run this again.",
        )
    })
}
