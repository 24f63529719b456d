//! Brings along what the user's compilers, package managers and test browsers need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_home::SandboxFiles;
use host_context::find_on_path;
use package_settings::STAND_IN;
use project::{ApprovedProject, token_variables_of};
use records::{Environment, Refusal};
use store::real_path;

use super::parts::SandboxParts;
use super::{pnpm, python, variables, workspace, yarn};
use crate::egress::HasRoutes;
use crate::policy::tool_variables::{self, View, Withheld};
use crate::workloads::assembly::Assembly;

/// Scripts to put first on `PATH`, each with its name.
type Commands = Vec<(&'static str, Vec<u8>)>;

/// Returns why each variable stays outside that does.
pub(super) fn bring(
    assembly: &Assembly<'_>,
    sandbox: &mut SandboxParts<'_, '_, '_>,
) -> Result<(BTreeMap<String, Withheld>, Commands), Refusal> {
    let project = assembly.project;
    let mut notices = Vec::from_iter(workspace::notice(sandbox.files));

    // What is shown comes first, because a variable comes along only if it names nothing else.
    for directory in variables::added_to_search_path(project) {
        sandbox.files.toolchains.add_to_search_path(&directory);
    }
    for (name, directory) in sandbox.files.toolchains.add_browsers() {
        sandbox.env.set(name, directory);
    }
    // Playwright would try to remove the host's browsers, which no project in here refers to.
    sandbox.env.set("PLAYWRIGHT_SKIP_BROWSER_GC", "1");
    notices.extend(python::show_interpreters(sandbox.files)?);
    for objects in assembly.base.alternates.withheld.iter().filter(|it| !sandbox.files.shows(it)) {
        let shown = project.bases().display_path(objects);
        notices.push(format!(
            "the repository borrows objects from {shown}, and a session may have arranged that. If you \
             did, add `read = [{shown:?}]` under `[agent.filesystem]`, in the global config for \
             every clone."
        ));
    }

    let mut withheld =
        tool_variables::bring(&project.host().env, &AgentsView(sandbox.files), sandbox.env);
    let agent = &project.config().agent;
    withheld.retain(|name, _| agent.passthrough_env.iter().all(|it| it.value.as_str() != name));
    for (name, reason) in &withheld {
        if agent.env.keys().all(|set| set.as_str() != name) {
            notices.push(reason.describe(name, project.bases()));
        }
    }
    for (name, _) in project.host().env.iter() {
        if let Some(name) =
            name.to_str().filter(|it| tool_variables::is_known(it) && project.is_secret_source(it))
        {
            sandbox.env.remove(name);
        }
    }

    let mut packages = assembly.packages.clone();
    add_stand_ins_for_project(project, sandbox.env);
    let mut commands = Commands::new();
    commands.extend(pnpm::share_store(&mut packages, sandbox)?.map(|script| ("pnpm", script)));
    commands.extend(yarn::wrapper(sandbox.files).map(|script| ("yarn", script)));
    sandbox.home.add_packages(packages, sandbox.files, sandbox.env);
    if !sandbox.files.backend.has_mounts() {
        add_java_options(assembly, sandbox);
    }
    sandbox.home.add_tool_notices(notices);
    Ok((withheld, commands))
}

/// Yarn stops if the project's settings name a variable that is not set, even where a route attaches
/// a token from elsewhere.
fn add_stand_ins_for_project(project: &ApprovedProject, env: &mut Environment) {
    for name in token_variables_of(&project.bases().root) {
        let is_left_out = project.host().env.get(&name).is_some() && env.get(&name).is_none();
        if is_left_out && !project.is_secret_source(&name) {
            env.set(name, STAND_IN);
        }
    }
}

/// Java ignores `HOME` and `TMPDIR`, and its store of roots cannot be replaced without mounts. Options
/// for every Java program would make each print a line, so only the build tools get them.
fn add_java_options(assembly: &Assembly<'_>, sandbox: &mut SandboxParts<'_, '_, '_>) {
    let project = assembly.project;
    if find_on_path("java".as_ref(), &project.host().search_path()).is_none() {
        return;
    }
    let home = sandbox.files.home;
    let mut options =
        vec![format!("-Duser.home={}", home.display()), "-Djava.io.tmpdir=/tmp".into()];
    options
        .extend(assembly.ca_bundles.java_option(HasRoutes::of(&project.config().network.routes)));
    for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
        let mut value = sandbox.env.get(name).unwrap_or_default().to_owned();
        value.push(format!(" {}", options.join(" ")));
        sandbox.env.set(name, value);
    }
    sandbox.env.set("GRADLE_USER_HOME", home.join(".gradle"));
}

struct AgentsView<'a, 's, 't>(&'a SandboxFiles<'s, 't>);

impl View for AgentsView<'_, '_, '_> {
    fn is_unseen(&self, path: &Path) -> bool {
        let real = real_path(path);
        // The sandbox has its own of these.
        let is_own =
            ["/dev", "/proc"].iter().any(|it| real.starts_with(it)) || real == Path::new("/tmp");
        real.exists() && !is_own && !self.0.shows(&real) && !self.0.toolchains.shows_parts_of(&real)
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        find_on_path(name.as_ref(), &self.0.project.host().search_path())
    }
}
