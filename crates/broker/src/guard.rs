//! Tells the git guard about a project, and passes on what it has to say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::{PathPattern, Sourced};
use git_guard::{Guard, GuardSpec, Host, Pattern, Report, Review, ReviewGroup};
use host_context::{HostContext, find_on_path};
use records::Refusal;
use session_shim::{AfterKill, Interrupts, KillWatch, SHIM_NAME, Shim};
use store::real_path;
use stray_work::has_lost_its_reader;

use project::{ApprovedProject, Project, Selection};

/// All that the check after a kill needs of the environment. None of these holds a secret.
const VARIABLES_AFTER_KILL: &[&str] =
    &["GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// Asks the user about changes before they are set aside. It must stop when an interrupt arrives.
pub type AskAbout<'a> = &'a dyn Fn(Vec<ReviewGroup>, Option<&Interrupts>);

pub(crate) fn host(caller: &HostContext) -> Host {
    let git = find_on_path("git".as_ref(), &caller.search_path());
    Host::new(caller.app_dirs.clone(), &caller.env, git.as_deref(), caller.binary(SHIM_NAME))
}

pub(crate) fn spec(project: &ApprovedProject, hidden: &[PathBuf]) -> GuardSpec {
    let root = &project.bases().root;
    let agent = &project.config().agent;
    let mut agent_grants: Vec<PathBuf> =
        agent.write.iter().map(|grant| real_path(&grant.value)).collect();
    agent_grants.push(root.clone());
    agent_grants.extend(git_repo::repository_outside(root));
    let mut off_limits = patterns(&agent.hide);
    off_limits.extend(patterns(&agent.protect));
    let originals = project.config().snapshots.values().map(|snapshot| &snapshot.value.path);
    GuardSpec {
        host: host(project.host()),
        root: root.clone(),
        backend: project.config().chosen_backend(),
        writable: project.writable().clone(),
        agent_grants,
        watch: patterns(&agent.watch),
        unwatch: patterns(&agent.unwatch),
        off_limits,
        hidden: hidden.iter().chain(originals).cloned().collect(),
    }
}

fn patterns(rules: &[Sourced<PathPattern>]) -> Vec<Pattern> {
    let patterns = rules.iter().map(|rule| &rule.value);
    patterns.map(|it| Pattern::new(it.base(), it.glob().map(|glob| glob.glob()))).collect()
}

/// Settles what killed sessions have left where a session of `project` may write.
pub(crate) fn settle_earlier(
    project: &ApprovedProject,
    ask: Option<AskAbout<'_>>,
    warn: &dyn Fn(&str),
) -> Result<(), Refusal> {
    let places: Vec<&Path> = project.writable().places().collect();
    let ask = ask.map(|ask| |groups| ask(groups, None));
    let ask = ask.as_ref().map(|ask| ask as _);
    tell(&git_guard::settle_abandoned(&host(project.host()), &places, ask)?, warn);
    Ok(())
}

/// Has `shim` check the project at once if this process is killed.
pub(crate) fn settle_if_killed(
    caller: &HostContext,
    guard: &Guard,
    session: &str,
    shim: &mut Shim,
) -> Result<KillWatch, Refusal> {
    let mut args: Vec<OsString> = vec!["settle-killed".into(), session.into()];
    args.extend(guard.other_tops().map(OsString::from));
    let mut env = Vec::new();
    for name in VARIABLES_AFTER_KILL {
        env.extend(caller.env.get(name).map(|value| (name.into(), value.into())));
    }
    let command = AfterKill { program: caller.main_program().into(), args, env };
    let (directory, death_note) = guard.prepare_for_kill()?;
    shim.run_if_killed(command, directory, death_note)
}

/// Checks the working directory, and `other_trees`, for a session that has just been killed.
pub fn settle_killed_session(
    caller: &HostContext,
    session: &str,
    mut other_trees: Vec<PathBuf>,
) -> Result<(), Refusal> {
    other_trees.insert(0, caller.directory.clone());
    git_guard::settle_killed(&host(caller), &other_trees, session)
}

/// The project's changes that wait for the user, or those at or beneath `paths`.
pub fn find_review(
    caller: &HostContext,
    selection: &Selection,
    paths: &[PathBuf],
) -> Result<Review, Refusal> {
    let host = host(caller);
    let mut root = Project::root(caller, selection)?;
    store::Writable::new([&root])?.check_anchors(&caller.app_dirs)?;
    // A write grant has a review of its own, even if it lies in some repository.
    if caller.directory != root && git_guard::has_set_aside(&host, &caller.directory)? {
        root.clone_from(&caller.directory);
    }
    let paths: Vec<PathBuf> = paths.iter().map(|path| caller.directory.join(path)).collect();
    Review::of(&host, &root, &paths)
}

/// Says a report through `warn`, which must write to standard error. If nobody can read that any
/// more, the next session says it again.
pub fn tell(report: &Report, warn: &dyn Fn(&str)) {
    let lines = report.lines();
    for line in &lines {
        warn(line);
    }
    if !lines.is_empty()
        && !has_lost_its_reader(std::io::stderr())
        && let Err(refusal) = report.mark_as_shown()
    {
        warn(&refusal.cause());
    }
}
