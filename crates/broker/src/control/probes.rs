//! Lists what `airlock agent check` must find out of reach. The session knows the host's paths,
//! and only the agent's side can try them.

use std::path::Path;

use config_layers::{EnvValue, SecretSource};
use confine::Policy;
use host_context::CredentialPaths;
use project::ApprovedProject;
use session_shim::{HostFile, Probes, SHIM_NAME};
use store::real_path;

/// `policy` is the agent's, unless the session is a daemon, which does not confine it.
pub(super) fn list(project: &ApprovedProject, policy: Option<&Policy>) -> Probes {
    let mut probes = Probes { anchors: anchors(project), ..Probes::default() };
    let config = project.config();
    for secret in config.secrets.values() {
        match &secret.value.source {
            SecretSource::Env(name) => {
                let set_for_agent = config.agent.env.get(name).map(|value| &value.value);
                if policy.is_none() || !matches!(set_for_agent, Some(EnvValue::Text(_))) {
                    probes.secret_variables.push(name.to_string());
                }
            }
            SecretSource::File(path) => probes.secret_files.extend(HostFile::at(path)),
            _ => {}
        }
    }

    let known = CredentialPaths::of(&real_path(&project.bases().home));
    let mut paths: Vec<&Path> = known.overlapping(Path::new("/")).map(AsRef::as_ref).collect();
    // A grant of one key shows that file alone, in a directory that is the sandbox's own.
    for place in policy.iter().flat_map(|policy| policy.places()) {
        if !paths.contains(&place) && paths.iter().any(|known| place.starts_with(known)) {
            paths.push(place);
        }
    }
    probes.credentials = paths.into_iter().filter_map(HostFile::at).collect();
    probes
}

fn anchors(project: &ApprovedProject) -> Vec<HostFile> {
    let host = project.host();
    let app_dirs = &host.app_dirs;
    let programs = [host.main_program(), host.binary(SHIM_NAME)];
    let files = [&app_dirs.global_config].into_iter().chain(&programs);

    let mut paths = vec![app_dirs.state.clone(), app_dirs.data.clone(), app_dirs.runtime.clone()];
    for file in files {
        // Whoever can write a file's directory can replace it.
        let real = real_path(file);
        paths.extend(real.parent().map(Path::to_owned));
        paths.push(real);
    }

    let mut anchors = Vec::new();
    for path in paths {
        // One that does not exist must be impossible to create.
        if let Some(anchor) = path.ancestors().find_map(HostFile::at)
            && !anchors.contains(&anchor)
        {
            anchors.push(anchor);
        }
    }
    anchors
}
