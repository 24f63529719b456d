//! The keys that the user already trusts for the listed hosts.

use std::path::Path;

use records::HostPattern;
use store::{Links, ReadOnce};

use project::ApprovedProject;
use ssh_filter::known_hosts::{KnownHost, parse};

/// Each of `listed` has its port.
pub(super) fn find(project: &ApprovedProject, listed: &[HostPattern]) -> Vec<KnownHost> {
    let read = |path: &Path| {
        let place = confine::resolve(path)
            .ok()
            .filter(|place| project.writable().influence(place).is_none())?;
        Some(
            String::from_utf8_lossy(
                ReadOnce::open(&place.real, Links::Refuse, 16 << 20).ok()??.bytes(),
            )
            .into_owned(),
        )
    };
    let files = [project.bases().home.join(".ssh/known_hosts"), "/etc/ssh/ssh_known_hosts".into()];
    parse(&files.iter().filter_map(|path| read(path)).collect::<Vec<_>>().join("\n"), listed)
}
