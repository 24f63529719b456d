//! The `/tmp` that an agent shares with its tools.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use confine::Policy;
use records::Refusal;
use rustix::io::Errno;
use store::{Claim, Places, PrivateDir};

/// A directory on the host, removed when this is dropped.
#[derive(Debug)]
pub(crate) struct SharedTmp {
    _claim: Claim,
}

impl SharedTmp {
    /// Shows the directory at `/tmp` in each policy, writable or not.
    pub(super) fn create(
        places: &Places,
        sharers: Vec<(&mut Policy, bool)>,
    ) -> Result<Self, Refusal> {
        let paths = sharers.iter().flat_map(|(policy, _)| policy.places());
        let reserved: BTreeSet<_> = paths.flat_map(names_in_tmp).collect();
        let furnish = |holder: &PrivateDir| {
            // One level down, so that no sandbox can lock or close the claimed directory itself.
            let tmp = holder.create_child("tmp")?;
            for name in &reserved {
                if Path::new("/tmp").join(name).is_file() {
                    tmp.write_new(name, b"")?;
                } else {
                    tmp.create_child(name)?;
                }
            }
            Ok(tmp)
        };
        let claimed = PrivateDir::create(&places.data)?
            .create_child("tmp")?
            .claim(&store::random_name()?, furnish)?;
        let (claim, tmp) =
            claimed.ok_or(Errno::EXIST).map_err(Refusal::io("create the session's /tmp"))?;
        for (policy, writable) in sharers {
            policy.share("/tmp", tmp.path(), writable, &reserved);
        }
        Ok(Self { _claim: claim })
    }
}

/// The names directly in the host's `/tmp` that lie on the way to `path`.
fn names_in_tmp(path: &Path) -> Vec<OsString> {
    let Ok(place) = confine::resolve(path) else { return Vec::new() };
    let way = place.links.iter().map(|link| &link.at).chain([&place.real]);
    way.filter_map(|path| Some(path.strip_prefix("/tmp").ok()?.iter().next()?.to_owned())).collect()
}
