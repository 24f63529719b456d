//! The config of an MCP server that runs by itself, where no agent has the project.

use config_layers::Name;
use records::Refusal;
use store::{Writable, real_path};

use super::{ApprovedProject, ByLayer, Project, check_not_home, exists, is_session_tmp, on_record};

impl Project {
    /// The global layer, for a caller that may be in no project at all. Nothing is writable.
    pub fn users_own(mut self) -> Result<ApprovedProject, Refusal> {
        let root = &self.bases.root;
        if check_not_home(root, &real_path(&self.bases.home), false).is_ok()
            && exists(&root.join(".git"))
        {
            self.check_root(None)?;
        } else {
            // Desktop clients start servers in `/`, which `hide` globs must not walk.
            self.bases.root = self.caller.app_dirs.data.join("no-project");
        }
        let config = self.merge([])?;
        let writable = Writable::default().and_elsewhere(on_record(&self.caller)?);
        let Self { caller, bases, fingerprint, .. } = self;
        Ok(ApprovedProject {
            caller,
            bases,
            config,
            writable,
            fingerprint,
            approved: ByLayer::new(),
        })
    }

    /// The approved config, with `name` as its one server, and only that server's grants as writable.
    pub fn approved_for_server(self, name: &Name) -> Result<ApprovedProject, Refusal> {
        let mut project = if self.has_files()? {
            self.approved_with(|known, _| known == name)
        } else {
            self.users_own()
        }?;
        let config = &mut project.config;
        config.mcp.retain(|known, _| known == name);
        config.tools.clear();
        config.agent.env.clear();
        config.network.routes.clear();
        let own = config
            .mcp
            .values()
            .flat_map(|server| &server.value.write)
            .filter(|grant| !is_session_tmp(grant));
        let writable = Writable::new(own)?;
        writable.check_anchors(&project.caller.app_dirs)?;
        let agents = project.writable.places().map(std::path::Path::to_owned).collect::<Vec<_>>();
        project.writable = writable.and_elsewhere(on_record(&project.caller)?.chain(agents));
        Ok(project)
    }
}
