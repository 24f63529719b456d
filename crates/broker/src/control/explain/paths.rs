//! Says what the agent can do with a path.
//!
//! It never looks at the path itself, so the agent learns nothing of the host's files by asking.

use std::path::{Path, PathBuf};

use config_layers::{Agent, PathBases, PathPattern, Sourced};
use confine::{Facts, Plan, Policy, Sight};
use project::ApprovedProject;
use records::Refusal;
use session_shim::refusal_for;
use store::{WritablePaths, real_path};

use super::rules::{REMOVE_THE_RULE, describe_rule};
use crate::policy::snapshots::explain_source_path;

pub(super) fn explain(
    path: &Path,
    project: &ApprovedProject,
    policy: &Policy,
) -> Result<Vec<String>, Refusal> {
    if let Some(answer) = explain_source_path(project.config(), path) {
        return Ok(vec![answer]);
    }
    let facts = Facts::gather(policy).map_err(refusal_for)?;
    let plan = Plan::new(policy, &facts).map_err(refusal_for)?;
    let (sight, decided_at) = plan.sight(path);

    let bases = project.bases();
    let subject = Subject {
        path,
        shown: bases.display_path(path),
        decided_at,
        agent: &project.config().agent,
        bases,
        project,
    };
    Ok(match sight {
        Sight::Writable => subject.writable(),
        Sight::ReadOnly => subject.read_only(),
        Sight::Hidden => subject.hidden(),
        Sight::Private => subject.private(),
        Sight::Absent => subject.absent(),
    })
}

/// The path that was asked about.
struct Subject<'a> {
    path: &'a Path,
    /// The path as the user would write it.
    shown: String,
    /// The path, at or above it, whose rule decides.
    decided_at: &'a Path,
    agent: &'a Agent,
    bases: &'a PathBases,
    project: &'a ApprovedProject,
}

impl Subject<'_> {
    fn writable(&self) -> Vec<String> {
        let reason = match self.grant("write", &self.agent.write) {
            Some(rule) if self.decided_at != self.bases.root => rule,
            _ => "being in the project".into(),
        };
        vec![format!("{}: allowed to read and write, by {reason}", self.shown)]
    }

    fn read_only(&self) -> Vec<String> {
        let shown = &self.shown;
        if let Some(rule) = self.pattern("protect", &self.agent.protect) {
            let verdict = format!("{shown}: allowed to read; writing is denied by {rule}");
            return vec![verdict, REMOVE_THE_RULE.into()];
        }
        if self.decided_at.iter().any(|part| part == ".git") {
            return vec![format!(
                "{shown}: allowed to read only: git on the host runs what is there"
            )];
        }
        let reason = self
            .grant("read", &self.agent.read)
            .unwrap_or_else(|| format!("being in the system or a toolchain, {}", self.place()));
        vec![format!("{shown}: allowed to read only, by {reason}"), self.how_to_grant("write")]
    }

    fn hidden(&self) -> Vec<String> {
        let shown = &self.shown;
        match self.pattern("hide", &self.agent.hide) {
            Some(rule) => vec![format!("{shown}: denied by {rule}"), REMOVE_THE_RULE.into()],
            None => vec![format!(
                "{shown}: denied: {} holds secrets or Airlock's own files, and no grant opens it",
                self.place()
            )],
        }
    }

    fn private(&self) -> Vec<String> {
        let shown = &self.shown;
        let mut grants = self.agent.write.iter().chain(&self.agent.read);
        let is_in_grant = self.decided_at.starts_with(&self.bases.root)
            || grants.any(|grant| self.decided_at.starts_with(real_path(&grant.value)));
        if is_env_file(self.decided_at) && is_in_grant {
            return vec![
                format!("{shown}: reads as empty: it is a `.env` file that git does not track"),
                format!("  To allow it: under [agent.filesystem], reveal = [{shown:?}]"),
            ];
        }
        let place = self.place();
        vec![
            format!("{shown}: the host's is denied; the sandbox has a private {place} of its own"),
            self.how_to_grant("read"),
        ]
    }

    fn absent(&self) -> Vec<String> {
        vec![format!("{}: denied: no grant covers it", self.shown), self.how_to_grant("read")]
    }

    fn place(&self) -> String {
        self.bases.display_path(self.decided_at)
    }

    /// Describes the grant that decides, if it is one of `grants`.
    fn grant(&self, key: &str, grants: &[Sourced<PathBuf>]) -> Option<String> {
        let grant = grants.iter().find(|grant| real_path(&grant.value) == self.decided_at)?;
        Some(describe_rule(self.bases, key, self.place(), &grant.origin))
    }

    /// Describes the first of `rules` that covers the path.
    fn pattern(&self, key: &str, rules: &[Sourced<PathPattern>]) -> Option<String> {
        let rule = rules
            .iter()
            .find(|rule| rule.value.resolved(real_path).matches_path_or_ancestor(self.path))?;
        Some(describe_rule(
            self.bases,
            key,
            self.bases.display_path(&rule.value.to_path()),
            &rule.origin,
        ))
    }

    /// Why a grant under `key` would be refused, or have no effect.
    fn why_no_grant_works(&self, key: &str) -> Option<&'static str> {
        let path = self.path;
        let is_own =
            ["/proc", "/dev/pts", "/dev/fd", "/dev/tty"].iter().any(|it| path.starts_with(it))
                || ["/", "/dev", "/dev/shm", "/tmp"].iter().any(|it| path == Path::new(it));
        if is_own {
            return Some("every sandbox has its own there");
        }
        if key != "write" {
            return None;
        }
        let anchors = WritablePaths::new([path])
            .and_then(|it| it.check_anchors(&self.project.host().app_dirs));
        if anchors.is_err() {
            return Some("it holds Airlock's own files, which no sandbox may write");
        }
        // The sandbox can read this path, so to look at it tells the agent nothing new.
        let existing = path.ancestors().find(|it| it.exists())?;
        let is_writable = rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_ok();
        (!is_writable).then_some("you cannot write there yourself")
    }

    fn how_to_grant(&self, key: &str) -> String {
        if let Some(reason) = self.why_no_grant_works(key) {
            return format!("  No grant changes that: {reason}.");
        }
        let shown = &self.shown;
        format!(
            "  To allow it: `airlock allow --{key} {shown}`, `--allow-{key} {shown}` at a launch, or under [agent.filesystem], {key} = [{shown:?}]"
        )
    }
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    records::fold_case(name).as_encoded_bytes().starts_with(b".env")
}
