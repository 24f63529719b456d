//! Planning against an invented host: none of these paths exist.

use std::path::Path;

use super::{Entry, FileKind, Layout};
use crate::policy::Access;
use crate::{Error, Facts, Policy};

fn plan(policy: &Policy, links: &[(&str, &str)]) -> Result<Layout, Error> {
    Layout::new(policy, &Facts::invented(policy, links))
}

fn access(layout: &Layout, path: &str) -> Option<Access> {
    layout.access(Path::new(path))
}

#[test]
fn grants_add_up_in_any_order() {
    let mut policy = Policy::new();
    policy.read("/a/w/r").write("/a/w").read("/a").read("/a/w");
    let layout = plan(&policy, &[]).unwrap();
    assert_eq!(access(&layout, "/a/other"), Some(Access::Read));
    assert_eq!(access(&layout, "/a/w/r"), Some(Access::Write));
    assert_eq!(access(&layout, "/ab"), None);
    assert_eq!(layout.entries.len(), 2);
}

#[test]
fn denials_beat_grants_beneath_them() {
    let mut policy = Policy::new();
    policy.write("/p").write("/p/ro/in").read("/p/secret/in").read("/unseen/in");
    policy.protect("/p/ro").hide("/p/secret").hide("/unseen").protect("/p/secret/x.file");
    let layout = plan(&policy, &[]).unwrap();
    assert_eq!(access(&layout, "/p/ro/in"), Some(Access::Read));
    for path in ["/p/secret/in", "/p/secret/x.file", "/unseen/in"] {
        assert_eq!(access(&layout, path), None, "{path}");
    }
}

#[test]
fn what_leads_to_a_denial_is_pinned() {
    let mut policy = Policy::new();
    policy.write("/p").hide("/p/a/b/key.file").protect("/p/c/link");
    let layout = plan(&policy, &[("/p/c/link", "/p/target.file")]).unwrap();
    let expected = [
        ("/p/a", FileKind::Directory),
        ("/p/a/b", FileKind::Directory),
        ("/p/c", FileKind::Directory),
        ("/p/c/link", FileKind::File),
    ];
    assert_eq!(layout.pinned, expected.map(|(path, kind)| (path.into(), kind)).into());
    assert_eq!(access(&layout, "/p/target.file"), Some(Access::Read));
}

#[test]
fn a_substitute_replaces_the_host_until_the_next_grant() {
    let mut policy = Policy::new();
    policy.read("/home").substitute("/home/me", "/data/home").read("/home/me/tools");
    let layout = plan(&policy, &[]).unwrap();
    assert_eq!(access(&layout, "/home/me/.ssh"), None);
    assert_eq!(access(&layout, "/home/me/tools"), Some(Access::Read));
}

#[test]
fn a_rewritable_link_leads_to_no_grant() {
    let links = [("/p/out", "/home/me/.ssh"), ("/p/in", "/p/sub"), ("/stable", "/elsewhere")];
    let mut policy = Policy::new();
    policy.write("/p").read("/p/in").read("/stable").read_if_possible("/p/out");
    let layout = plan(&policy, &links).unwrap();
    assert_eq!(access(&layout, "/home/me/.ssh"), None);
    assert_eq!(layout.entries[Path::new("/stable")], Entry::Link("/elsewhere".into()));

    for grant in [Policy::read, Policy::write] {
        let mut policy = policy.clone();
        grant(&mut policy, "/p/out");
        assert!(matches!(plan(&policy, &links), Err(Error::RewritableLink { .. })));
    }
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    for path in ["/", "/proc/1", "/dev", "/tmp"] {
        let result = plan(Policy::new().temporary("/tmp").read(path), &[]);
        assert!(matches!(result, Err(Error::Conflict { .. })), "{path}");
    }
    let result = plan(Policy::new().write("/p").protect("/p/x.missing"), &[]);
    assert!(matches!(result, Err(Error::Conflict { .. })));
    assert!(matches!(plan(Policy::new().read("/x.missing"), &[]), Err(Error::Path { .. })));
    let result = plan(Policy::new().read("/etc").file("/etc/x.missing", ""), &[]);
    assert!(matches!(result, Err(Error::Path { .. })));
}
