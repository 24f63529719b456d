//! Promise 12, in brief. `undo/` and `drafts/` have each case; these also run on older kernels, whose
//! file times are coarser.

use super::each_user_and_backend;
use crate::git::repository;
use crate::guard::{agent, host};
use crate::undo::{assert_same, listing, with_checkpoints};

#[test]
fn p12_a_session_is_undone_whatever_it_did() {
    let wrecks = [
        "touch -r file ~/when; echo two > file; touch -r ~/when file",
        "find . -mindepth 1 -delete 2> /dev/null || true",
    ];
    for rig in each_user_and_backend().map(repository).map(with_checkpoints) {
        host(&rig, "put notes/plan untracked; ln -s file link");
        let before = listing(&rig);
        for wreck in wrecks {
            agent(&rig, wreck);
            assert_ne!(listing(&rig), before);
            host(&rig, "airlock undo --yes");
            assert_same(&before, &listing(&rig), wreck);
        }
    }
}

#[test]
fn p12_a_draft_leaves_the_project_alone_until_it_is_applied() {
    for rig in each_user_and_backend().map(repository) {
        let before = listing(&rig);
        host(&rig, "airlock run --draft fix -- sh -c 'git mv file moved && git commit -qm moved'");
        assert_same(&before, &listing(&rig), "a draft");
        let apply = "airlock draft apply fix --yes; ls; git log -1 --format=%s draft/fix";
        assert_eq!(host(&rig, apply), "moved\nmoved");
    }
}
