//! The servers that a session relays for its agent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use config_layers::{Layer, Name};
use confine::Policy;
use mcp_guard::{Ends, Relay, Reporter};
use pins_tofu::{PinFile, Scope, ServerId};
use records::{Code, Refusal};
use session_shim::{Connection, SHIM_NAME};
use store::{AppDirs, StoredPath};

use super::server::{Server, pipe};
use crate::assembly::Guarding;
use crate::network::{Trust, Wiring};
use crate::sandbox::Toolchains;
use mcp_manage::Record;
use project::ApprovedProject;

#[derive(Debug)]
pub(crate) struct Servers {
    declared: BTreeMap<Name, (ServerId, Server)>,
    root: PathBuf,
    places: AppDirs,
    pins: PathBuf,
    shim: PathBuf,
}

impl Servers {
    /// `common` is what holds in every sandbox of the session.
    pub(crate) fn decide(
        project: &ApprovedProject,
        common: &Policy,
        (toolchains, trust): (&Toolchains<'_>, &Trust),
    ) -> Result<Self, Refusal> {
        let (caller, root, mut declared) = (project.host(), &project.bases().root, BTreeMap::new());
        for (name, server) in &project.config().mcp {
            let record = Record::load(&caller.app_dirs, name.as_str())?
                .filter(|_| server.origin.layer() == Layer::Global);
            let id = mcp_manage::identify(name.as_str(), record.as_ref(), root);
            let decided = Server::decide(
                project,
                (common, toolchains, trust),
                id.clone(),
                Some(server),
                None,
            )?;
            declared.insert(name.clone(), (id, decided));
        }
        Ok(Self {
            declared,
            root: root.clone(),
            places: caller.app_dirs.clone(),
            pins: mcp_manage::pins_directory(&caller.app_dirs),
            shim: caller.binary(SHIM_NAME),
        })
    }

    pub(crate) fn policies(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.declared.values_mut().map(|(_, server)| &mut server.policy)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.declared.keys()
    }

    /// A server that the user has wrapped gets no second first use inside a session.
    fn inherit_pins(&self, own: &ServerId) -> Result<(), Refusal> {
        let Some(record) = Record::load(&self.places, &own.name)? else { return Ok(()) };
        let wrapped = mcp_manage::identify(&own.name, Some(&record), &self.root);
        let Some((_, known)) = PinFile::of(&self.pins, &wrapped).read()? else { return Ok(()) };
        PinFile::of(&self.pins, own).update(own, |pins| *pins = known).map(drop)
    }

    /// Relays one server to its end. Without a sandbox of the agent's, only a declared one.
    pub(crate) fn serve(
        &self,
        name: String,
        client: &Connection,
        wiring: &Arc<Wiring>,
        guarding: &Guarding,
        has_agent: bool,
    ) -> Result<(), Refusal> {
        let name = Name::try_from(name).map_err(|_| {
            Refusal::new(Code::Usage, "that is not a server's name", "Use letters and digits.")
        })?;
        let declared = self.declared.get(&name);
        if declared.is_none() && !has_agent {
            return client.hand_over(Vec::new());
        }
        let own = ServerId {
            name: name.to_string(),
            scope: Scope::Sandbox(StoredPath(self.root.clone())),
        };
        let is_new = PinFile::of(&self.pins, declared.map_or(&own, |(id, _)| id)).read()?.is_none();
        (is_new && declared.is_none()).then(|| self.inherit_pins(&own)).transpose()?;

        let ((from, input), (output, to), (errors, diagnostics)) = (pipe()?, pipe()?, pipe()?);
        // A client that does not read them must not hold the relay up.
        let _ = rustix::io::ioctl_fionbio(&diagnostics, true);
        let (ends, diagnostics) = (Ends { from, to }, Arc::new(File::from(diagnostics)));
        let heard = Arc::downgrade(&diagnostics);
        let reporter: Reporter = Arc::new(move |text| {
            _ = heard.upgrade().map(|pipe| (&*pipe).write_all(format!("{text}\n").as_bytes()))
        });
        let status = if let Some((_, server)) = declared {
            let shim = wiring.spawn_shim(&self.shim)?;
            client.hand_over(vec![input, output, errors])?;
            server.serve((shim, wiring), guarding, ends, &reporter, client.as_fd())?
        } else {
            let ((server_input, to), (from, server_output)) = (pipe()?, pipe()?);
            let relay = Relay::start(
                super::settings(&self.pins, own, None, reporter),
                ends,
                Ends { from, to },
            )?;
            let handed = client.hand_over(vec![input, output, errors, server_input, server_output]);
            let ended = relay.wait(client.as_fd());
            relay.finish(ended, "it closed its output");
            handed.map(|()| 0)?
        };
        client.answer(&Ok(status));
        Ok(())
    }
}
