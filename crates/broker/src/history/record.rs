//! The record of one session of `airlock run`, and what is said when a part of it fails.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use checkpoint::{DraftName, History, Isolation, NewSession, Recording, Taken, Voucher};
use config_layers::Checkpoint;
use git_guard::Reach;
use host_context::HostContext;
use project::ApprovedProject;
use records::{Refusal, RefusalText, escape};
use snapshot::ShowProgress;
use store::{WritablePaths, real_path};

use super::killed::isolation_of;
use crate::guard::guard_host;
use crate::secrets::TextMask;

/// The most of one argument that is kept. An agent's prompt can be long.
const MAX_ARGUMENT_LENGTH: usize = 1000;
const MAX_ARGUMENTS: usize = 100;

/// What is to be recorded of a session.
#[derive(Debug)]
pub(crate) struct RecordPlan {
    /// The command, as the user typed it.
    pub(crate) command: Vec<OsString>,
    pub(crate) has_profile: bool,
    pub(crate) draft: Option<DraftName>,
    /// What the config hides or protects.
    pub(crate) read_only: Vec<PathBuf>,
}

/// How much a session needs its checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    /// It is the default. Without one, the user is told, and the session goes on.
    Wanted,
    /// The user has asked for one. Without it, nothing is run.
    Required,
}

/// A session's record. One that is not needed and cannot be written stops nothing.
pub(crate) struct SessionRecord<'a> {
    host: HostContext,
    /// The error is why there is none.
    recording: Result<Recording, Refusal>,
    need: Need,
    read_only: Vec<PathBuf>,
    show_progress: ShowProgress<'a>,
    alert: &'a dyn Fn(&str),
}

impl<'a> SessionRecord<'a> {
    /// Puts the session called `id` on record as running. `mask` has its secrets.
    pub(crate) fn begin(
        project: &ApprovedProject,
        id: &str,
        plan: RecordPlan,
        mask: &TextMask,
        show_progress: ShowProgress<'a>,
        alert: &'a dyn Fn(&str),
    ) -> Self {
        let _phase = tracing::debug_span!("record the session").entered();
        let setting = project.config().agent.checkpoint.as_ref().map(|setting| setting.value);
        let need = match setting.unwrap_or_default() {
            Checkpoint::Always => Need::Required,
            Checkpoint::Auto if plan.has_profile => Need::Wanted,
            Checkpoint::Auto | Checkpoint::Never => Need::None,
        };
        let mut command = Vec::new();
        for word in plan.command.iter().take(MAX_ARGUMENTS) {
            command.push(
                mask.mask(&word.to_string_lossy()).chars().take(MAX_ARGUMENT_LENGTH).collect(),
            );
        }

        let begin = || {
            let id = id.to_owned().try_into().map_err(Refusal::io("record the session"))?;
            let history = History::open(&project.host().app_dirs, &project.bases().root)?;
            history.begin(NewSession { id, command, draft: plan.draft })
        };
        let host = project.host().clone();
        Self { host, recording: begin(), need, read_only: plan.read_only, show_progress, alert }
    }

    /// The project's history, which a draft cannot do without.
    pub(crate) fn history(&self) -> Result<&History, Refusal> {
        self.recording.as_ref().map(Recording::history).map_err(Clone::clone)
    }

    /// Takes a checkpoint, if the session is to have one. `repository` is the project's, if that lies
    /// outside it. Returns the directories in which it has seen that no file is a hard link.
    pub(crate) fn take_checkpoint(
        &mut self,
        repository: Option<&Path>,
    ) -> Result<HashSet<PathBuf>, Refusal> {
        if self.need == Need::None {
            return Ok(HashSet::new());
        }
        let taken = match &mut self.recording {
            Ok(recording) => take_checkpoint(&self.host, recording, repository, self.show_progress),
            Err(refusal) => Err(refusal.clone()),
        };
        match taken {
            Ok(Taken { without_hard_links, warning }) => {
                if let Some(warning) = warning {
                    (self.alert)(&warning);
                }
                Ok(without_hard_links)
            }
            Err(refusal) => self.go_on_without_checkpoint(refusal).map(|()| HashSet::new()),
        }
    }

    fn go_on_without_checkpoint(&self, refusal: Refusal) -> Result<(), Refusal> {
        let code = refusal.code();
        let RefusalText { cause, remedy, .. } = refusal.into_text();
        match self.need {
            Need::None => tracing::debug!(cause, "the session is not on record"),
            Need::Wanted => (self.alert)(&escape(&format!(
                "no checkpoint could be made, so this session cannot be undone: {cause}. {remedy}"
            ))),
            Need::Required => {
                let cause = format!("no checkpoint could be made, so nothing was run: {cause}");
                let remedy = format!("{remedy} To run without one, add `--no-checkpoint`.");
                return Err(Refusal::new(code, cause, remedy));
            }
        }
        Ok(())
    }

    /// Call it just before the command starts. `hidden_env_files` are read-only too.
    pub(crate) fn mark_started(
        &mut self,
        grants: &WritablePaths,
        hidden_env_files: &[PathBuf],
    ) -> Result<(), Refusal> {
        let Ok(recording) = &mut self.recording else { return Ok(()) };
        let mut read_only = Vec::new();
        if recording.session().has_checkpoint() {
            read_only =
                self.read_only.iter().chain(hidden_env_files).map(|path| real_path(path)).collect();
            // One that is missing has no mount, so a sandbox can make it. And a grant of the very
            // file is how a tool gets a `.env` file.
            read_only
                .retain(|path| path.exists() && grants.session_paths().all(|grant| grant != path));
        }
        match recording.mark_started(&read_only) {
            Ok(()) => Ok(()),
            Err(refusal) => self.go_on_without_checkpoint(refusal),
        }
    }

    /// Call it as soon as every sandbox is dead, and before the guard has changed anything.
    pub(crate) fn note_end(&mut self) {
        let Ok(recording) = &mut self.recording else { return };
        let mut note = || {
            recording.mark_ended()?;
            if !recording.session().has_checkpoint() {
                return Ok(());
            }
            let known = isolation_of(&self.host, recording)?;
            recording.compare(&known, self.show_progress)
        };
        if let Err(refusal) = note() {
            report_unfinished(&refusal, self.need, self.alert);
        }
    }

    /// Call it once the guard is done. Returns a line for the user, if the session has deleted or
    /// rewritten much.
    pub(crate) fn finish(self, status: u8) -> Option<String> {
        let _phase = tracing::debug_span!("finish the session's record").entered();
        let notice = self.recording.ok()?.finish(Some(status)).unwrap_or_else(|refusal| {
            report_unfinished(&refusal, self.need, self.alert);
            None
        });
        if let Err(refusal) = checkpoint::trim_all_if_due(&self.host.app_dirs) {
            (self.alert)(&format!("old checkpoints were not freed: {}", refusal.cause()));
        }
        notice
    }
}

fn report_unfinished(refusal: &Refusal, need: Need, alert: &dyn Fn(&str)) {
    let cause = refusal.cause();
    if need == Need::None {
        tracing::debug!(cause, "the session's end is not on record");
    } else {
        alert(&format!(
            "what this session changed is not on record yet: {cause}. Its checkpoint is kept, \
             and `airlock undo` works once that is mended."
        ));
    }
}

/// Another sandbox may be writing the project meanwhile. Then the checkpoint may have files that its
/// guard will set aside, and an undo must not bring those back unreviewed.
fn take_checkpoint(
    host: &HostContext,
    recording: &mut Recording,
    repository: Option<&Path>,
    show_progress: ShowProgress<'_>,
) -> Result<Taken, Refusal> {
    let root = recording.history().root().to_owned();
    let is_draft = recording.session().draft.is_some();
    let find_vouchers = || {
        let others = if is_draft { Vec::new() } else { Reach::of_all(&guard_host(host), &root)? };
        let voucher = |Reach { out_of_reach, exceptions, trusted_files, kept_files }| {
            Voucher::new(&root, &Isolation { out_of_reach, exceptions, kept_files }, &trusted_files)
        };
        Ok(others.into_iter().map(voucher).collect())
    };
    recording.take_checkpoint(repository, &find_vouchers, show_progress)
}
