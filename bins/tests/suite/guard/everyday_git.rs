//! Git commands that write control files give the same result inside as outside.

use super::team::Team;
use super::*;
use crate::rig::can_use_backend;

/// Runs `work` with no sandbox and then with one, and asserts that the host sees the same after each.
#[track_caller]
fn assert_same_result(prepare: &str, work: &str, look: &str) {
    let result_of = |backend: Option<&str>| {
        let team = Team::new(repository(Rig::new().on(backend.unwrap_or("auto"))));
        team.user(prepare);
        if backend.is_some() {
            let ran = agent(&team.rig, work);
            assert!(!ran.stderr.contains("warning: "), "{backend:?}: {}", ran.stderr);
            assert_eq!(agent(&team.rig, "git status > /dev/null").stderr, "");
        } else {
            team.user(work);
        }
        let common = "git status --short --branch; git config --local --list | sort; git for-each-ref --format='%(refname)'";
        team.rig.redact(&team.user(&format!("{common}; {look}")))
    };
    let outside = result_of(None);
    for backend in ["auto", "landlock"] {
        if can_use_backend(backend) {
            assert_eq!(result_of(Some(backend)), outside, "{backend}");
        }
    }
}

const SUBMODULE: &str = "git init -q ~/lib; (cd ~/lib; put .envrc lib; commit); git submodule -q add http://git.test/lib sub; commit";

#[test]
fn submodule_update_init() {
    require!(PYTHON);
    assert_same_result(
        &format!("{SUBMODULE}; git submodule -q deinit sub; rm -rf .git/modules"),
        "git submodule -q update --init",
        "git -C sub status --short; git -C sub config --local --list | sort; cat sub/.envrc sub/.git",
    );
}

#[test]
fn submodule_add_and_deinit() {
    require!(PYTHON);
    assert_same_result(
        &format!("{SUBMODULE}; git init -q ~/more; (cd ~/more; put file more; commit)"),
        "git submodule -q add http://git.test/more more; git submodule -q deinit sub",
        "ls -A sub more; git -C more config --local --list | sort",
    );
}

#[test]
fn a_partial_fetch() {
    require!(PYTHON);
    assert_same_result(
        "cd ~/teammate; put big data; commit; git push -q",
        "git fetch -q --filter=blob:none origin",
        "git show origin/main:big",
    );
}

#[test]
fn a_partial_clone() {
    require!(PYTHON);
    assert_same_result(
        "cd ~/teammate; git rm -qr .envrc .vscode; put file two; commit; git push -q",
        "git clone -q --filter=blob:none http://git.test/remote.git clone",
        "cd clone; git config --local --list | sort; git status --short; git show HEAD~:file",
    );
}

#[test]
fn sparse_checkout() {
    require!(PYTHON);
    let prepare = "put a/file a; put b/file b; put b/.envrc b; commit";
    let look = "ls -A; git sparse-checkout list || true; git config --list --show-scope | grep ^worktree || true";
    assert_same_result(prepare, "git sparse-checkout set a .vscode", look);
    assert_same_result(
        &format!("{prepare}; git sparse-checkout set a .vscode"),
        "git sparse-checkout disable",
        look,
    );
}

#[test]
fn a_first_use_of_git_lfs() {
    require!(GIT_LFS, PYTHON);
    assert_same_result(
        "git lfs install --skip-repo > /dev/null",
        "git lfs track '*.bin' > /dev/null; put a.bin data; commit",
        "git lfs ls-files; cat a.bin; ls .git/hooks; cat .git/hooks/pre-push",
    );
}

#[test]
fn worktree_remove() {
    require!(PYTHON);
    assert_same_result(
        "git worktree add -q old; git worktree add -q ../beside",
        "git worktree add -q new; git worktree remove old; git worktree remove new; git worktree prune",
        "git worktree list --porcelain | grep -v ^HEAD; ls . .git/worktrees",
    );
}

#[test]
fn remote_rename_and_remove() {
    require!(PYTHON);
    assert_same_result(
        "git remote add fork http://git.test/remote.git; git fetch -q fork; git remote add local ~/teammate",
        "git remote rename --no-progress origin upstream; git remote remove fork; git remote rename --no-progress local near",
        "git pull -q",
    );
}

#[test]
fn refs_migrate() {
    require!(GIT_REFTABLE, PYTHON);
    let version = host(&repository(Rig::new()), "git refs 2>&1 || true");
    assert!(version.contains("migrate"), "this test needs git 2.46 or later");
    let prepare = "git config core.logAllRefUpdates false; rm -r .git/logs";
    let look = "git log --format=%s; git rev-parse --show-ref-format";
    assert_same_result(prepare, "git refs migrate --ref-format=reftable", look);
    assert_same_result(
        &format!("{prepare}; git refs migrate --ref-format=reftable"),
        "git refs migrate --ref-format=files",
        look,
    );
}

#[test]
fn none_of_those_settings_carries_a_command_to_the_host() {
    require!(GIT_LFS);
    let forgeries = [
        "git config submodule.sub.update '!planted'",
        "git config submodule.sub.url ext::planted",
        "git config remote.origin.promisor true; git config remote.origin.uploadpack planted",
        "git config extensions.partialClone ext::planted",
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor planted",
        "git config filter.lfs.process planted",
        "git config lfs.customtransfer.a.path planted",
        "git config lfs.extension.a.clean planted",
        "git config remote.origin.vcs planted; git remote rename origin other",
        "git lfs install --local; echo planted >> .git/hooks/pre-push",
        "git lfs install --local; sed -i 's/exit 2/planted/' .git/hooks/post-merge",
        "git init -q --bare .git/modules/a; git -C .git/modules/a config core.fsmonitor planted",
    ];
    for forgery in forgeries {
        for rig in on_both_backends() {
            host(&rig, "git remote add origin https://git.test/remote");
            agent(&rig, forgery);
            assert_eq!(host(&rig, "grep -rl planted .git || true"), "", "{forgery}");
        }
    }
}
