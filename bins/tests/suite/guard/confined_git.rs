//! The guard's own git runs on the backend that the user chose, and on no other.

use super::*;

/// Leaves `main` checked out. The branch `topic` has a watched file, which only git can vouch for.
const TOPIC_BRANCH: &str = "git switch -qc topic; put .envrc mine; commit; git switch -q main";

/// Runs `airlock review` as on a host that denies user namespaces, and returns its warnings.
fn review_without_namespaces(rig: &Rig) -> String {
    let ran = rig.outside("python3 ~/docker.py airlock review").run();
    ran.ok();
    ran.stderr
}

#[test]
fn a_user_who_chose_landlock_needs_no_namespaces() {
    require!(LANDLOCK, PROCPS, PYTHON);
    let rig = repository(Rig::new().on("docker"));
    host(&rig, TOPIC_BRANCH);
    assert_eq!(agent(&rig, "git switch -q topic").stderr, "");
    assert_eq!(text_of(&rig, ".envrc"), "mine\n");

    // The review has no session of its own, and takes the backend of the one that was killed.
    host(&rig, "git switch -q main");
    kill_with_its_shim(&rig, paused(&rig, "", ""));
    host(&rig, "git switch -q topic");
    assert_eq!(review_without_namespaces(&rig).trim(), "Nothing is set aside.");
    assert_eq!(text_of(&rig, ".envrc"), "mine\n");
}

#[test]
fn where_the_chosen_backend_cannot_start_the_cause_is_named_and_no_file_is_trusted() {
    require!(USER_NAMESPACES, PROCPS, PYTHON);
    let killed_session = || {
        let rig = repository(Rig::new().on("auto"));
        host(&rig, TOPIC_BRANCH);
        kill_with_its_shim(&rig, paused(&rig, "", ""));
        host(&rig, "git switch -q topic");
        rig
    };
    let control = killed_session();
    review(&control, "");
    assert_eq!(text_of(&control, ".envrc"), "mine\n");

    let rig = killed_session();
    let warnings = review_without_namespaces(&rig);
    let failure = warnings.lines().find(|line| line.contains("could not be read"));
    assert!(failure.is_some_and(|line| line.contains("namespace")), "{warnings}");
    assert!(!rig.path(".envrc").exists());
    assert!(review(&rig, ".envrc").contains("+mine"));
}

#[test]
fn commits_that_could_not_be_listed_are_not_trusted_later() {
    require!(USER_NAMESPACES, PROCPS, PYTHON);
    let rig = repository(Rig::new().on("auto"));
    let plant_in_history = "put .envrc planted; commit; git rm -q .envrc; commit";
    kill_with_its_shim(&rig, paused(&rig, plant_in_history, ""));
    let warnings = review_without_namespaces(&rig);
    assert!(warnings.contains("could not be listed"), "{warnings}");

    agent(&rig, "git checkout -q HEAD~ -- .envrc");
    assert_is_held(&rig, ".envrc", "in an unlisted commit");
}
