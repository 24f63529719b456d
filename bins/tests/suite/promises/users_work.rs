//! Promise 10, in brief. `guard/` has each case; these also run on older kernels, whose file times
//! are coarser.

use rustix::process::Signal;

use super::each_user_and_backend;
use crate::git::repository;
use crate::guard::paused;
use crate::rig::Run;

#[test]
fn p10_the_users_work_during_a_session_stays_and_the_agents_is_held() {
    for rig in each_user_and_backend().map(repository) {
        let prepare = "mkdir .vscode; git checkout -qb topic; echo topic > .envrc; git add .; git commit -qm topic
            git checkout -q -; echo old > ~/cached; ln ~/cached linked";
        rig.outside(prepare).run().ok();
        let mut session = paused(&rig, "echo planted | tee linked > .mcp.json", "");
        let work =
            "git merge -q topic; git config core.editor vim; echo mine > .vscode/settings.json";
        rig.outside(work).run().ok();
        session.send("");
        let stderr = session.finish().stderr;

        let look = "cat .envrc ~/cached; git config core.editor; test ! -e .mcp.json";
        assert_eq!(rig.outside(look).run().ok(), "topic\nold\nvim", "{stderr}");
        if !rig.has_mounts() {
            rig.airlock(["review", "--keep", ".vscode"]).run().ok();
        }
        assert_eq!(rig.read(".vscode/settings.json"), "mine\n");
    }
}

#[test]
fn p10_the_users_edit_after_a_kill_stays_and_the_agents_is_held() {
    for rig in each_user_and_backend().map(repository) {
        let session = paused(&rig, "echo planted > .envrc", "");
        session.signal(Signal::KILL);
        session.finish();
        rig.outside("echo mine > .mcp.json").run().ok();
        assert_eq!(rig.inside("test ! -e .envrc; cat .mcp.json").run().ok(), "mine");
    }
}
