//! Guards git's control files from an MCP server that runs with no session around it.
//!
//! Such a server lives as long as its client, often for days, in folders where the user works. So
//! watched files are left alone: most changes to them would be the user's own.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use confine::Policy;
use platform::Lookout;
use records::{Environment, Refusal};
use store::StoredPath;

use crate::check::live::check_control_files;
use crate::control_files::ControlFiles;
use crate::state::journal::Journal;
use crate::state::tree::Tree;
use crate::{Guard, GuardPlan, Report, Sandboxes, settle_abandoned};

const PAUSE: Duration = Duration::from_millis(25);

impl GuardPlan {
    /// Does `work`, and sets aside each control file that appears until it has returned.
    pub fn guard_server<T>(
        self,
        tell: &(dyn Fn(&Report) + Sync),
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if self.trees.is_empty() {
            return work();
        }
        if !self.spec.can_protect() {
            return self.guard_as_a_session(tell, work);
        }
        let look = || {
            for control in &self.trees {
                let mut report = Report::default();
                report.add(self.check(control).unwrap_or_else(|refusal| vec![refusal.cause()]));
                tell(&report);
            }
        };
        let absent: Vec<PathBuf> = self.trees.iter().flat_map(|tree| tree.absent.clone()).collect();
        // A hook may appear in a directory of hooks that is new itself.
        let inside = absent.iter().map(|path| path.join("hook"));
        let mut lookout = Lookout::new(inside.chain(absent.clone()).collect(), PAUSE);
        let (done, working) = std::io::pipe().map_err(Refusal::io("open a pipe"))?;
        let result = std::thread::scope(|scope| {
            let watch = || {
                while lookout.wait(Some(done.as_fd())) {
                    look();
                }
            };
            let thread = std::thread::Builder::new().name("watcher".into());
            thread.spawn_scoped(scope, watch).map_err(Refusal::io("start a thread"))?;
            let result = work();
            drop(working);
            result
        });
        look();
        result
    }

    /// With Landlock nothing is read-only, so it takes all that a session does.
    fn guard_as_a_session<T>(
        self,
        tell: &(dyn Fn(&Report) + Sync),
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let places: Vec<_> = self.trees.iter().map(|tree| &*tree.top).collect();
        tell(&settle_abandoned(&self.spec.host, &places, None)?);
        let mut guard = Guard::open(self, &format!("mcp-{}", store::random_name()?))?;
        let mut unused_policy = Policy::new();
        let mut unused_env = Environment::default();
        guard.start(Sandboxes {
            policy: &mut unused_policy,
            env: &mut unused_env,
            others: Vec::new(),
        })?;
        let result = guard.watch(None, None, work)?;
        tell(&guard.finish(None, None));
        result
    }

    fn check(&self, control: &ControlFiles) -> Result<Vec<String>, Refusal> {
        if !control.absent.iter().any(|path| path.symlink_metadata().is_ok()) {
            return Ok(Vec::new());
        }
        let tree = Tree::open(&self.spec.host, &control.top)?;
        let _lock = tree.lock()?;
        let mut journal = Journal {
            top: StoredPath(control.top.clone()),
            writable: self.spec.writable.places().map(|place| StoredPath(place.into())).collect(),
            absent: control.absent.iter().cloned().map(StoredPath).collect(),
            ..Journal::default()
        };
        check_control_files(&tree, &mut journal)
    }
}
