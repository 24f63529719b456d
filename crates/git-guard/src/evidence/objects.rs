//! Reads a repository's objects. Git reads them, confined, and each is checked against its id here,
//! because the agent can write the object store too.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use confine::{Backend, Policy};
use git_repo::{ObjectId, TreeEntry, header_ids, parse_tree};
use records::Refusal;

use crate::GuardHost;
use crate::confined_git::{ConfinedGit, GitCommand, git_failed, wait_for_output};
use crate::state::journal::Journal;

/// How far back a match is looked for. An older one is shown to the user instead.
pub(crate) const MAX_COMMITS: usize = 5000;
const MAX_OBJECT_SIZE: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The most trees that are cached. A long history of large directories would fill the memory.
const MAX_CACHED_TREES: usize = 256;
const READ_SIZE: usize = 16 << 10;

type Tree = BTreeMap<Vec<u8>, TreeEntry>;

/// A repository's object database, and the sandbox in which git reads it.
#[derive(Debug, Clone)]
pub(crate) struct ObjectStore {
    pub(crate) shim: PathBuf,
    pub(crate) backend: Backend,
    /// The git directory. Its `objects` may borrow from `also_readable`.
    pub(crate) common: PathBuf,
    pub(crate) also_readable: Option<PathBuf>,
}

impl ObjectStore {
    /// The objects of the git directory `common`. Git runs on the backend that the user chose for
    /// this process, or else on the one that they chose for the journal's session.
    pub(crate) fn new(host: &GuardHost, journal: &Journal, common: &Path) -> Self {
        Self {
            shim: host.shim.clone(),
            backend: host.backend.unwrap_or(journal.backend),
            common: common.to_owned(),
            also_readable: None,
        }
    }

    /// Starts git in a directory with nothing in it but where the objects are, so that it reads
    /// none of the repository's own settings. `sample` is any id of that repository.
    fn start_git(&self, sample: &ObjectId, args: &[&str]) -> Result<ConfinedGit, Refusal> {
        let objects = self.common.join("objects");
        let shallow = git_repo::read_file(&self.common.join("shallow")).unwrap_or_default();
        let mut policy = Policy::new();
        policy.read(&objects).temporary("/.airlock/refs");
        if let Some(borrowed) = &self.also_readable {
            policy.read(borrowed);
        }
        policy.file("/.airlock/HEAD", "ref: refs/heads/none\n");
        policy.file("/.airlock/config", bare_config(sample));
        policy.file("/.airlock/shallow", shallow);
        let env = [("GIT_DIR", Path::new("/.airlock")), ("GIT_OBJECT_DIRECTORY", &objects)];
        let env = env.into_iter().collect();
        GitCommand { policy, env, directory: Path::new("/"), args }.spawn(&self.shim, self.backend)
    }

    /// The newest commits that lead to `new` and not to `old`.
    pub(crate) fn between(
        &self,
        old: &BTreeSet<ObjectId>,
        new: &BTreeSet<ObjectId>,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let Some(sample) = new.first() else { return Ok(Vec::new()) };
        let limit = format!("--max-count={MAX_COMMITS}");
        let mut git =
            self.start_git(sample, &["rev-list", &limit, "--ignore-missing", "--stdin"])?;
        let wanted = new.iter().map(|id| format!("{id}\n"));
        let question: String = wanted.chain(old.iter().map(|id| format!("^{id}\n"))).collect();
        if let Some(input) = &mut git.input {
            input.write_all(question.as_bytes()).map_err(Refusal::io("write to git"))?;
        }
        Ok(String::from_utf8_lossy(&git.finish()?).lines().filter_map(ObjectId::parse).collect())
    }
}

/// The config of a repository that has nothing but objects like `sample`.
pub(super) fn bare_config(sample: &ObjectId) -> String {
    let mut config = String::from("[core]\nbare = true\ncommitgraph = false\n");
    if sample.is_sha256() {
        config += "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
    }
    config
}

/// A reader of objects. Git is started when the first is needed.
pub(crate) struct Objects {
    sources: Vec<StoreReader>,
    trees: HashMap<ObjectId, Option<Rc<Tree>>>,
    commits: HashMap<ObjectId, Option<Rc<CommitHeader>>>,
    /// Why git has stopped answering, if it has. Every object is missing from then on.
    pub(crate) failure: Option<Refusal>,
}

/// One store, and the `git cat-file --batch` that reads it.
struct StoreReader {
    store: ObjectStore,
    git: Option<ConfinedGit>,
    has_failed: bool,
}

/// What a commit, or a tag, leads to.
pub(crate) struct CommitHeader {
    pub(crate) tree: Option<ObjectId>,
    pub(crate) parents: Vec<ObjectId>,
}

impl Objects {
    pub(crate) fn new(store: ObjectStore) -> Self {
        let mut objects = Self {
            sources: Vec::new(),
            trees: HashMap::new(),
            commits: HashMap::new(),
            failure: None,
        };
        objects.add_store(store);
        objects
    }

    /// Adds a store in which to look for the objects that the others lack.
    pub(crate) fn add_store(&mut self, store: ObjectStore) {
        self.sources.push(StoreReader { store, git: None, has_failed: false });
        self.trees.retain(|_, tree| tree.is_some());
        self.commits.retain(|_, commit| commit.is_some());
    }

    pub(crate) fn commit(&mut self, id: &ObjectId) -> Option<Rc<CommitHeader>> {
        if !self.commits.contains_key(id) {
            let header = self.read(id).map(|bytes| {
                let mut parents = header_ids(&bytes, "parent");
                parents.extend(header_ids(&bytes, "object"));
                Rc::new(CommitHeader {
                    tree: header_ids(&bytes, "tree").into_iter().next(),
                    parents,
                })
            });
            self.commits.insert(id.clone(), header);
        }
        self.commits.get(id)?.clone()
    }

    pub(crate) fn tree(&mut self, id: &ObjectId) -> Option<Rc<Tree>> {
        if !self.trees.contains_key(id) {
            let tree = self.read(id).and_then(|bytes| parse_tree(id, &bytes));
            if self.trees.len() >= MAX_CACHED_TREES {
                self.trees.clear();
            }
            self.trees.insert(id.clone(), tree.map(Rc::new));
        }
        self.trees.get(id)?.clone()
    }

    /// The bytes of an object, if a store has it whole.
    pub(crate) fn read(&mut self, id: &ObjectId) -> Option<Vec<u8>> {
        for source in self.sources.iter_mut().filter(|source| !source.has_failed) {
            match source.read(id) {
                Ok(Some(bytes)) => return Some(bytes),
                Ok(None) => {}
                Err(refusal) => {
                    tracing::debug!(
                        cause = refusal.cause(),
                        "git failed, so its objects are no evidence"
                    );
                    source.has_failed = true;
                    self.failure = Some(refusal);
                }
            }
        }
        None
    }
}

impl StoreReader {
    fn read(&mut self, id: &ObjectId) -> Result<Option<Vec<u8>>, Refusal> {
        let git = match &mut self.git {
            Some(git) => git,
            None => self.git.insert(self.store.start_git(id, &["cat-file", "--batch"])?),
        };
        if let Some(input) = &mut git.input {
            input.write_all(format!("{id}\n").as_bytes()).map_err(Refusal::io("write to git"))?;
        }
        // The answer is `ID KIND SIZE`, the bytes and a line break; or else `ID missing`.
        let mut answer = Vec::new();
        let header_length = loop {
            if let Some(end) = answer.iter().position(|&byte| byte == b'\n') {
                break end + 1;
            }
            read_more(git, &mut answer)?;
        };
        let header: Vec<u8> = answer.drain(..header_length).collect();
        let header = String::from_utf8_lossy(&header);
        let [_, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let size = size.parse::<usize>().ok().filter(|size| *size <= MAX_OBJECT_SIZE);
        let size = size.ok_or_else(|| git_failed("an object is too large"))?;
        while answer.len() <= size {
            read_more(git, &mut answer)?;
        }
        answer.truncate(size);
        if id.for_object(kind, &answer) != *id {
            tracing::debug!(%id, "ignoring an object that does not match its id");
            return Ok(None);
        }
        Ok(Some(answer))
    }
}

fn read_more(git: &mut ConfinedGit, answer: &mut Vec<u8>) -> Result<(), Refusal> {
    wait_for_output(&git.output, TIMEOUT)?;
    let mut piece = [0; READ_SIZE];
    match git.output.read(&mut piece).map_err(Refusal::io("read from git"))? {
        0 => return Err(git_failed("git failed")),
        length => answer.extend_from_slice(piece.get(..length).unwrap_or_default()),
    }
    Ok(())
}
