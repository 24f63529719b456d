//! Files that share their inode with something outside the project.

use super::*;
use crate::rig::{link_or_copy, uv_program};

#[test]
fn an_edit_inside_changes_nothing_that_a_file_is_linked_to() {
    let files = "top node_modules/.pnpm/a/node_modules/a/index.js .venv/lib/site-packages/a.py target/debug/a .vscode/a.md";
    for rig in on_both_backends() {
        let link = format!(
            "n=0; for file in {files}; do put ~/store/$((++n)) shared; mkdir -p $(dirname $file); ln ~/store/$n $file; done"
        );
        host(&rig, &link);
        agent(&rig, &format!("for file in {files}; do echo edited >> $file; done"));
        assert_eq!(host(&rig, "cat ~/store/* | uniq"), "shared");
        assert_eq!(
            host(&rig, "cat top .venv/lib/site-packages/a.py"),
            "shared\nedited\nshared\nedited"
        );
    }
}

#[test]
fn a_link_that_is_made_between_sessions_is_found_from_either_end() {
    for rig in on_both_backends() {
        host(&rig, "put ~/store/in shared; put node_modules/a/out shared; put src/out shared");
        agent(&rig, "true");
        agent(&rig, "true");
        host(&rig, "ln ~/store/in node_modules/a/in; ln src/out ~/store/out");
        agent(&rig, "echo edited | tee -a node_modules/a/in src/out");
        assert_eq!(host(&rig, "cat ~/store/* | uniq"), "shared");
    }
}

#[test]
fn links_within_the_project_stay_and_a_separated_file_keeps_its_mode_and_time() {
    for rig in on_both_backends() {
        let prepare = "put a own; ln a b; put ~/outside shared; chmod 751 ~/outside; touch -d 2001-01-01 ~/outside
            ln ~/outside c; ln ~/outside d";
        host(&rig, prepare);
        let before = host(&rig, "stat -c '%a %Y' c; stat -c %i a");
        agent(&rig, "test a -ef b; test c -ef d");
        assert_eq!(host(&rig, "stat -c '%a %Y' c; stat -c %i a"), before);
        assert_eq!(host(&rig, "stat -c %h ~/outside"), "1");
    }
}

#[test]
fn a_local_clone_cannot_damage_its_source() {
    for rig in on_both_backends() {
        host(
            &rig,
            "git gc -q; echo two > file; commit; cd; mv project source; git clone -q source project",
        );
        assert_ne!(host(&rig, "find .git/objects -type f -links +1"), "");
        agent(
            &rig,
            "for file in $(find .git/objects -type f); do chmod u+w $file; echo damage > $file; done",
        );
        assert_eq!(
            host(&rig, "git -C ~/source fsck; git -C ~/source show HEAD:file HEAD~:file"),
            "two\none"
        );
    }
}

#[test]
fn the_agent_cannot_link_to_a_file_that_it_may_only_read() {
    for rig in on_both_backends() {
        let outside = rig.write("~/shared/file", "shared");
        let script = format!("ln {outside:?} linked && echo edited >> linked; cat {outside:?}");
        let mut command =
            rig.airlock(["run", "--allow-read", "../shared", "--", "sh", "-c", &script]);
        assert_eq!(command.run().ok(), "shared");
    }
}

#[test]
fn an_edit_in_a_venv_leaves_uvs_cache_alone() {
    require!(PYTHON, UV);
    let wheel = "mkdir -p ~/wheel/a-1.dist-info; cd ~/wheel; echo 'x = 1' > a.py
        put a-1.dist-info/METADATA 'Metadata-Version: 2.1\\nName: a\\nVersion: 1'
        put a-1.dist-info/WHEEL 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any'
        put a-1.dist-info/RECORD a.py,,; python3 -m zipfile -c ~/a-1-py3-none-any.whl *";
    for rig in on_both_backends() {
        link_or_copy(&uv_program(), &rig.bin);
        host(&rig, wheel);
        host(
            &rig,
            "uv -q --offline venv; uv -q --offline pip install --link-mode hardlink ~/a-1-py3-none-any.whl",
        );
        assert_eq!(host(&rig, "stat -c %h .venv/lib/*/site-packages/a.py"), "2");
        agent(&rig, "echo 'x = 2' >> .venv/lib/*/site-packages/a.py");
        assert_eq!(host(&rig, "find ~/.cache/uv -name a.py | xargs cat"), "x = 1");
    }
}
