//! What a repository's commits hold. Git reads the objects, confined; each is checked against its
//! id here, because the agent can write the object store too.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use confine::Policy;
use rustix::event::{PollFd, PollFlags, Timespec};
use session_shim::Sandbox;
use store::Contents;

use super::object::{find, header_ids, id_of, object_id, packed_ref, with_unix_line_ends};
use super::{children, read};
use crate::{Caller, confined_git};

/// How far back a match is looked for. An older one is shown to the user instead.
const MAX_COMMITS: usize = 5000;
const MAX_OBJECT: u64 = 64 << 20;
const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

/// The commit that `HEAD` names in the directory `git`, whose refs are in `common`.
pub(super) fn head(git: &Path, common: &Path) -> Option<String> {
    let text = String::from_utf8(read(&git.join("HEAD"))?).ok()?;
    let Some(name) = text.trim().strip_prefix("ref: ") else { return object_id(&text) };
    let loose =
        read(&common.join(name)).and_then(|text| object_id(&String::from_utf8_lossy(&text)));
    loose.or_else(|| packed_ref(&read(&common.join("packed-refs"))?, name))
}

/// What every ref names.
pub(super) fn tips(common: &Path) -> BTreeSet<String> {
    let packed = read(&common.join("packed-refs")).unwrap_or_default();
    let mut tips: BTreeSet<_> =
        String::from_utf8_lossy(&packed).lines().filter_map(object_id).collect();
    let mut pending = vec![common.join("refs"), common.join("HEAD")];
    while let Some(path) = pending.pop() {
        match read(&path) {
            Some(text) => tips.extend(object_id(&String::from_utf8_lossy(&text))),
            None if !path.is_symlink() => pending.extend(children(&path)),
            None => {}
        }
    }
    tips
}

/// Starts git in a directory with nothing in it but where the objects are, so that it reads none of
/// the repository's own settings.
fn start_git(
    caller: &Caller,
    common: &Path,
    args: &[&str],
) -> Option<(Sandbox, PipeWriter, PipeReader)> {
    let format = match tips(common).first().is_some_and(|id| id.len() == 64) {
        true => "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
        false => "",
    };
    let mut policy = Policy::new();
    policy
        .read(common)
        .file("/.airlock/HEAD", "ref: refs/heads/none\n")
        .temporary("/.airlock/refs");
    policy.file("/.airlock/config", format!("[core]\ncommitgraph = false\n{format}"));
    policy.file("/.airlock/shallow", read(&common.join("shallow")).unwrap_or_default());
    let objects = common.join("objects");
    let env = [("GIT_DIR", Path::new("/.airlock")), ("GIT_OBJECT_DIRECTORY", &objects)];
    confined_git::start(caller, policy, env.into_iter().collect(), (Path::new("/"), args)).ok()
}

/// The newest commits that lead to `new` and not to `old`.
pub(super) fn between(
    caller: &Caller,
    common: &Path,
    old: &BTreeSet<String>,
    new: &BTreeSet<String>,
) -> Option<Vec<String>> {
    let most = format!("--max-count={MAX_COMMITS}");
    let (git, mut input, output) =
        start_git(caller, common, &["rev-list", &most, "--ignore-missing", "--stdin"])?;
    let lines =
        new.iter().map(|id| format!("{id}\n")).chain(old.iter().map(|id| format!("^{id}\n")));
    input.write_all(lines.collect::<String>().as_bytes()).ok()?;
    drop(input);
    let text = confined_git::finish(&git, output).ok()?;
    Some(String::from_utf8_lossy(&text).lines().filter_map(object_id).collect())
}

/// A reader of one repository's objects.
pub(super) struct Objects {
    requests: PipeWriter,
    answers: BufReader<PipeReader>,
    cache: HashMap<String, Option<Rc<[u8]>>>,
    /// Commits that vouch for nothing.
    untrusted: BTreeSet<String>,
    /// The top tree of each other commit in the history, once that has been walked.
    trees: Option<Rc<BTreeSet<String>>>,
    broken: bool,
    _sandbox: Sandbox,
}

impl Objects {
    pub(super) fn open(
        caller: &Caller,
        common: &Path,
        untrusted: BTreeSet<String>,
    ) -> Option<Self> {
        let (sandbox, requests, answers) = start_git(caller, common, &["cat-file", "--batch"])?;
        let (answers, cache) = (BufReader::new(answers), HashMap::new());
        Some(Self {
            requests,
            answers,
            cache,
            untrusted,
            trees: None,
            broken: false,
            _sandbox: sandbox,
        })
    }

    /// The file at `path` in a commit.
    pub(super) fn file(&mut self, commit: &str, path: &Path) -> Option<Contents> {
        let trees = self.fields(commit, "tree ").into_iter().collect();
        let (mode, id) = self.entries(&trees, path).pop_first()?;
        Some(Contents { mode, bytes: self.object(&id)?.to_vec() })
    }

    /// Whether one of `commits` has `contents` at `path`.
    pub(super) fn is_at(
        &mut self,
        commits: impl IntoIterator<Item = String>,
        path: &Path,
        contents: &Contents,
    ) -> bool {
        let trees = commits
            .into_iter()
            .take(MAX_COMMITS)
            .flat_map(|id| self.fields(&id, "tree "))
            .collect();
        self.is_in(&trees, path, contents)
    }

    /// Whether a trusted commit at or before `tips` has `contents` at `path`. The tips never vary.
    pub(super) fn is_in_history(
        &mut self,
        tips: BTreeSet<String>,
        path: &Path,
        contents: &Contents,
    ) -> bool {
        self.is_at(&tips - &self.untrusted, path, contents) || {
            let trees = self.trees.take().unwrap_or_else(|| self.walk(tips).into());
            self.trees = Some(trees.clone());
            self.is_in(&trees, path, contents)
        }
    }

    fn walk(&mut self, tips: BTreeSet<String>) -> BTreeSet<String> {
        let (mut pending, mut seen, mut trees) =
            (VecDeque::from_iter(tips), BTreeSet::new(), BTreeSet::new());
        while let Some(commit) = pending.pop_front().filter(|_| seen.len() < MAX_COMMITS) {
            if seen.insert(commit.clone()) {
                let tree = self.fields(&commit, "tree ");
                trees.extend(tree.into_iter().filter(|_| !self.untrusted.contains(&commit)));
                // A tag names its object.
                pending.extend(
                    ["object ", "parent "].into_iter().flat_map(|name| self.fields(&commit, name)),
                );
            }
        }
        trees
    }

    fn is_in(&mut self, trees: &BTreeSet<String>, path: &Path, contents: &Contents) -> bool {
        let forms = [Some(contents.bytes.clone()), with_unix_line_ends(&contents.bytes)];
        let ids = |bytes: &Vec<u8>| [40, 64].map(|length| id_of("blob", bytes, length));
        let wanted: Vec<_> = forms.iter().flatten().flat_map(ids).collect();
        let is_link = |mode| Contents { mode, bytes: Vec::new() }.is_link();
        self.entries(trees, path)
            .iter()
            .any(|(mode, id)| wanted.contains(id) && is_link(*mode) == contents.is_link())
    }

    fn fields(&mut self, id: &str, name: &str) -> Vec<String> {
        header_ids(&self.object(id).unwrap_or_default(), name)
    }

    /// The mode and id of each file or link that one of `trees` has at `path`.
    fn entries(&mut self, trees: &BTreeSet<String>, path: &Path) -> BTreeSet<(u32, String)> {
        let mut level: BTreeSet<_> = trees.iter().map(|id| (0o40_000, id.clone())).collect();
        for name in path {
            let directories = level.iter().filter(|(mode, _)| *mode == 0o40_000);
            level = directories
                .filter_map(|(_, id)| find(&self.object(id)?, name.as_bytes(), id.len() / 2))
                .collect();
        }
        level.retain(|(mode, _)| [0o100_000, 0o120_000].contains(&(mode & 0o170_000)));
        level
    }

    fn object(&mut self, id: &str) -> Option<Rc<[u8]>> {
        if !self.cache.contains_key(id) && !self.broken {
            let fetched = self.fetch(id);
            self.broken = fetched.is_none();
            self.cache.insert(id.into(), fetched.flatten());
        }
        self.cache.get(id)?.clone()
    }

    /// The outer `None` means that git has failed or hung.
    fn fetch(&mut self, id: &str) -> Option<Option<Rc<[u8]>>> {
        writeln!(self.requests, "{id}").ok()?;
        let ready = rustix::event::poll(
            &mut [PollFd::new(self.answers.get_ref(), PollFlags::IN)],
            Some(&PATIENCE),
        );
        let mut header = String::new();
        (ready == Ok(1)).then(|| self.answers.by_ref().take(256).read_line(&mut header))?.ok()?;
        let [_, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return (!header.is_empty()).then_some(None);
        };
        let mut bytes = Vec::new();
        let size = size.parse::<u64>().ok().filter(|size| *size <= MAX_OBJECT)?;
        self.answers.by_ref().take(size + 1).read_to_end(&mut bytes).ok()?;
        bytes.pop();
        Some((id_of(kind, &bytes, id.len()) == id).then(|| bytes.into()))
    }
}
