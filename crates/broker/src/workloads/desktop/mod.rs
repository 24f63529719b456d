//! The narrow channels between the agent and the user's desktop. Each is off until the config asks.
//!
//! No display, bus or socket of the desktop is ever shown. The sandbox has scripts in place of the
//! usual commands, which ask the session, and the session decides.

mod browser;
mod clipboard;
mod commands;
mod ide;
mod notification;
mod programs;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use config_layers::{Profile, is_enabled};
use confine::Policy;
use host_context::find_on_path;
use project::ApprovedProject;
use records::{Code, EgressPolicy, Environment, Refusal, RefusalText, escape};
use session_shim::DesktopRequest;

pub use self::commands::request_for;
use self::ide::Ide;
pub(crate) use self::notification::notifier;
use crate::policy::environment::BIN;

/// How many addresses one session may open or show.
const MAX_ADDRESSES: usize = 32;

/// One session's way to the desktop.
#[derive(Debug)]
pub(crate) struct Desktop {
    ide: Ide,
    /// The scripts that the sandbox gets, each with its name.
    commands: Vec<(&'static str, Vec<u8>)>,
    has_display: bool,
    allows_profiling: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    addresses: usize,
    /// What the agent has wanted and not had, in words for the user.
    wanted: BTreeSet<String>,
}

impl Desktop {
    pub(crate) fn plan(project: &ApprovedProject, profile: &Profile) -> Self {
        let host = project.host();
        let has_display =
            ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| host.env.non_empty(it).is_some());
        let allows_profiling = is_enabled(&project.config().agent.perf);
        let real = |name: &str| find_on_path(name.as_ref(), &host.search_path());

        let mut commands = vec![("xdg-open", commands::asking("xdg-open"))];
        if has_display {
            commands.push(("xclip", commands::for_clipboard("xclip", real("xclip"), "DISPLAY")));
            commands.push((
                "wl-paste",
                commands::for_clipboard("wl-paste", real("wl-paste"), "WAYLAND_DISPLAY"),
            ));
        }
        if !allows_profiling && let Some(perf) = real("perf") {
            commands.push(("perf", commands::for_perf(&perf)));
        }
        let ide = Ide::plan(project, profile);
        Self { ide, commands, has_display, allows_profiling, state: Mutex::default() }
    }

    /// Adds the channels to a sandbox whose home is at `home`. Returns the scripts for its `PATH`.
    pub(crate) fn add_to(
        &self,
        home: &Path,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> Vec<(&'static str, Vec<u8>)> {
        env.set("BROWSER", Path::new(BIN).join("xdg-open"));
        if self.has_display {
            // Some agents choose their clipboard's command by this. Both of ours reach either kind.
            env.set("XDG_SESSION_TYPE", "x11");
        }
        if self.allows_profiling {
            policy.allow_profiling();
            policy.read_if_possible("/sys/bus/event_source");
            for source in git_repo::children(Path::new("/sys/bus/event_source/devices")) {
                policy.read_if_possible(store::real_path(&source));
            }
        }
        self.ide.add_to(home, policy, env);
        self.commands.clone()
    }

    /// What the user is told once, before the session.
    pub(crate) fn notice(&self) -> Option<String> {
        self.ide.notice.clone()
    }

    /// The ports of the host's loopback on which the IDE listens.
    pub(crate) fn ide_ports(&self) -> &[u16] {
        &self.ide.ports
    }

    /// What the user is told at the session's end.
    pub(crate) fn take_wanted(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.state().wanted)
    }

    /// Does what the agent asks, if the config allows it. `tell` shows a line to the user at once.
    pub(crate) fn serve(
        &self,
        request: &DesktopRequest,
        project: &ApprovedProject,
        egress: &EgressPolicy,
        tell: &dyn Fn(&str),
    ) -> Result<Vec<u8>, Refusal> {
        let agent = &project.config().agent;
        match request {
            DesktopRequest::ImageTypes | DesktopRequest::Image(_)
                if !is_enabled(&agent.paste_images) =>
            {
                Err(self.turned_off("the clipboard is closed", "paste images", "paste_images"))
            }
            DesktopRequest::ImageTypes => clipboard::image_types(project.host()),
            DesktopRequest::Image(media_type) => clipboard::image(project.host(), media_type),
            DesktopRequest::Profile => {
                Err(self.turned_off("profilers cannot measure anything", "profile", "perf"))
            }
            DesktopRequest::Open(address) => {
                self.count_address()?;
                let opened = browser::check(address, project, egress)
                    .and_then(|()| browser::open(project.host(), address));
                if let Err(refusal) = &opened
                    && browser::is_worth_showing(address)
                {
                    let RefusalText { cause, remedy, .. } = refusal.clone().into_text();
                    tell(&escape(&format!(
                        "the agent asks you to open {address} ({cause}). {remedy}"
                    )));
                }
                opened.map(|()| Vec::new())
            }
        }
    }

    fn turned_off(&self, cause: &str, action: &str, key: &str) -> Refusal {
        let remedy = format!("To {action}, set `{key} = true` under `[agent]`.");
        self.state().wanted.insert(format!("{cause} in the sandbox. {remedy}"));
        Refusal::new(Code::DesktopDenied, cause, remedy)
    }

    fn count_address(&self) -> Result<(), Refusal> {
        let mut state = self.state();
        state.addresses += 1;
        if state.addresses > MAX_ADDRESSES {
            let cause = format!("this session has asked to open {MAX_ADDRESSES} addresses");
            return Err(Refusal::new(Code::LimitExceeded, cause, "Print the address instead."));
        }
        Ok(())
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
