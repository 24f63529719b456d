//! Profiles for an invented Mac, read back by a model of Seatbelt.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::model::{Object, allows, allows_on_file};
use crate::backends::BackendPlan;
use crate::{Backend, Error, Facts, Plan, Policy, Sight};

fn plan(policy: &mut Policy) -> Result<Plan, Error> {
    policy.backend(Backend::Seatbelt);
    let links = [("/tmp", "/private/tmp"), ("/Users/me/link", "/Volumes/a \"b\\")];
    Plan::new(policy, &Facts::invented(policy, &links))
}

/// The profile of a launch whose staging directory is `root`.
fn profile_at(plan: &Plan, root: &str) -> String {
    match &plan.backend_plan {
        BackendPlan::Seatbelt(staging, seatbelt) => {
            seatbelt.profile(&staging.host_access(Path::new(root)), None).unwrap()
        }
        #[cfg(target_os = "linux")]
        other => panic!("planned for {other}"),
    }
}

#[test]
fn a_sessions_profile() {
    let mut policy = Policy::new();
    policy.read("/usr").write("/Users/me/app").read("/Users/me/link").read("/Users/me/.cargo");
    policy
        .hide("/Users/me/.local/share/airlock")
        .hide("/private/var/run/airlock")
        .hide("/Users/me/app/.env.missing");
    policy.protect("/Users/me/app/.git/hooks").protect("/Users/me/app/.git/config.file");
    policy
        .substitute("/Users/me", "/Users/me/.local/share/airlock/home")
        .temporary("/tmp")
        .host_port(50123);
    policy.socket("/.airlock/agent.sock.file", "/private/var/run/airlock/1/agent.sock.file");
    let profile = profile_at(&plan(&mut policy).unwrap(), "/private/tmp/stage");
    insta::assert_snapshot!(profile);
    assert!(profile.rfind("(allow ") < profile.find("(deny file"));
    for (path, read, write) in [
        ("/Users/me/.local/share/airlock/home/a", true, true),
        ("/Users/me/.local/share/airlock/other", false, false),
        ("/Users/me/app/.env.missing", false, false),
        ("/Users/me/app/.git", true, false),
        ("/Users/me/app/.git/index", true, true),
        ("/private/tmp/a", false, false),
        ("/private/tmp/stage/private/tmp/a", true, true),
    ] {
        let object = if path.ends_with(".git") {
            Object::Directory(path.as_ref())
        } else {
            Object::File(path.as_ref())
        };
        let verdicts = ["file-read-data", "file-write-unlink"]
            .map(|operation| allows(&profile, operation, object));
        assert_eq!(verdicts, [read, write], "{path}");
    }
}

fn profile_of(policy: &mut Policy) -> String {
    profile_at(&plan(policy).unwrap(), "/stage")
}

#[test]
fn only_the_sandboxs_own_processes_can_be_inspected() {
    let profile = profile_of(&mut Policy::new());
    for operation in ["process-info-pidinfo", "process-info-listpids", "signal"] {
        assert!(allows(&profile, operation, Object::Process("self")));
        assert!(allows(&profile, operation, Object::Process("same-sandbox")));
        assert!(!allows(&profile, operation, Object::Process("others")));
    }
    assert!(allows(&profile, "sysctl-read", Object::Sysctl("hw.ncpu")));
    assert!(!allows(&profile, "sysctl-read", Object::Sysctl("kern.procargs2.501")));
    assert!(!allows(&profile, "nvram-get", Object::Other));
    assert!(!allows(&profile, "iokit-get-properties", Object::Other));
}

#[test]
fn a_read_only_descriptor_cannot_change_its_file() {
    let profile = profile_of(&mut Policy::new());
    let get_flags = 3;
    assert!(allows(&profile, "system-fcntl", Object::Fcntl(get_flags)));
    assert!(!allows(&profile, "system-fcntl", Object::Fcntl(80)));
    assert!(!allows(&profile, "system-fcntl", Object::Fcntl(110)));
}

#[test]
fn nothing_can_be_moved_or_cloned_out_from_under_its_rule() {
    let mut policy = Policy::new();
    policy.write("/app").temporary("/tmp").substitute("/Users/me", "/data/home");
    policy.hide("/app/config/later/key.missing").hide("/app/key.file");
    let profile = profile_of(&mut policy);
    let on_directory =
        |operation, path: &str| allows(&profile, operation, Object::Directory(path.as_ref()));

    assert!(on_directory("file-write-unlink", "/app/src"));
    for path in ["/app", "/app/config", "/app/config/later", "/data/home", "/stage/private/tmp"] {
        assert!(!on_directory("file-write-unlink", path), "{path}");
    }
    assert!(on_directory("file-write-create", "/app/config/later"));

    assert!(allows_on_file(&profile, "file-clone", Path::new("/app/main.c")));
    assert!(!allows_on_file(&profile, "file-clone", Path::new("/app/key.file")));
    assert!(!on_directory("file-clone", "/app"));
}

#[test]
fn the_model_finds_what_the_default_leaves_open() {
    let other_process = Object::Process("others");
    assert!(allows("(deny default)", "process-info-pidinfo", other_process));
    assert!(!allows("(deny default)", "signal", other_process));
}

#[test]
#[should_panic(expected = "depends on whether a name outranks a wildcard")]
fn the_model_rejects_a_wildcard_that_is_meant_to_override_a_name() {
    let profile = "(deny default) (allow file-read-data) (deny file-read* (literal \"/key\"))";
    allows_on_file(profile, "file-read-data", Path::new("/key"));
}

#[test]
fn a_path_that_a_profile_cannot_spell_is_refused() {
    assert!(matches!(
        plan(Policy::new().read("/a\n(allow default)")),
        Err(Error::Unenforceable { .. })
    ));
}

fn paths() -> impl Strategy<Value = PathBuf> {
    let name = prop::sample::select(vec!["a", "ab", "\")) (allow default", "\\", "; é"]);
    prop::collection::vec(name, 1..4).prop_map(|names| ["/"].into_iter().chain(names).collect())
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum RuleKind {
    Read,
    Write,
    Protect,
    Hide,
}

fn rule_kinds() -> impl Strategy<Value = RuleKind> {
    prop::sample::select(vec![RuleKind::Read, RuleKind::Write, RuleKind::Protect, RuleKind::Hide])
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..Config::default()
    })]

    /// Compares the profile with the policy's rules, and with the plan that other backends enforce.
    #[test]
    fn a_profile_allows_what_the_policy_does(
        rules in prop::collection::vec((rule_kinds(), paths()), 0..8),
        probes in prop::collection::vec(paths(), 12),
    ) {
        let mut policy = Policy::new();
        for (kind, path) in &rules {
            match kind {
                RuleKind::Read => policy.read(path),
                RuleKind::Write => policy.write(path),
                RuleKind::Protect => policy.protect(path),
                RuleKind::Hide => policy.hide(path),
            };
        }
        let plan = plan(&mut policy).unwrap();
        let profile = profile_at(&plan, "/stage");

        for (kind, path) in &rules {
            if matches!(kind, RuleKind::Protect | RuleKind::Hide) {
                for above in path.ancestors() {
                    prop_assert!(!allows(&profile, "file-write-unlink", Object::Directory(above)));
                }
            }
        }

        for directory in probes.iter().chain(rules.iter().map(|(_, path)| path)) {
            let probe = directory.join("file");
            let is_under = |wanted| {
                rules.iter().any(|(kind, path)| *kind == wanted && probe.starts_with(path))
            };
            let is_allowed = |operation| allows_on_file(&profile, operation, &probe);
            let can_read = is_allowed("file-read-data");
            let can_write = is_allowed("file-write-data");
            prop_assert_eq!(is_allowed("file-clone"), can_read);
            prop_assert_eq!(is_allowed("file-link"), can_write);

            let is_granted = is_under(RuleKind::Read) || is_under(RuleKind::Write);
            let is_denied = is_under(RuleKind::Protect) || is_under(RuleKind::Hide);
            prop_assert_eq!(can_read, is_granted && !is_under(RuleKind::Hide));
            prop_assert_eq!(can_write, is_under(RuleKind::Write) && !is_denied);

            let (visibility, _) = plan.sight(&probe);
            prop_assert_eq!(can_read, matches!(visibility, Sight::ReadOnly | Sight::Writable));
            prop_assert_eq!(can_write, visibility == Sight::Writable);
        }
    }
}
