//! What comes back, in trees that are ordinary and in those that are hostile.

use super::*;
use crate::rig::require;

/// Makes one of each kind of thing that a project may hold.
const ONE_OF_EACH: &str = r#"
    put src/main.c 'int main;'; put .gitignore 'build/\n*.log'; commit
    put build/out.o object; put run.log ignored; put notes.txt untracked; : > empty
    put tool '#!/bin/sh'; chmod 750 tool; put read-only text; chmod 444 read-only
    mkdir -p nothing/here; chmod 2750 nothing; ln -s src/main.c link; ln -s /no/such dangling; mkfifo pipe
    put $'caf\xe9/\xff\xfe' latin; put $'two\nlines' name; put ./-rf dash; ln notes.txt second-name
    head -c 9000000 /dev/urandom > large
"#;

#[test]
fn a_project_that_was_emptied_comes_back_whole() {
    for rig in on_both_backends() {
        rig.approve("# The project's own.");
        host(&rig, ONE_OF_EACH);
        assert_is_undone(&rig, "find . -mindepth 1 -delete 2> /dev/null || true; test ! -e src");
        assert_eq!(agent(&rig, "git fsck 2>&1; git log --format=%s").ok(), "change\none");
    }
}

#[test]
fn a_project_without_git_comes_back() {
    for rig in Rig::on_both_backends().map(with_checkpoints) {
        host(&rig, "put a/b text; put c more; ln -s c d");
        assert_is_undone(&rig, "rm -r a d; echo >> c; put new/file text; git init -q");
    }
}

#[test]
fn each_kind_of_change_is_undone() {
    let scripts = [
        "echo more >> src/main.c; : > notes.txt; echo full > empty",
        "chmod 644 tool; chmod 600 read-only; chmod 700 nothing; chmod 600 pipe",
        "ln -sfn elsewhere link; rm dangling; ln -s . loop",
        "rmdir nothing/here; mkdir -p new/empty",
        r"mv caf* $'\x80'; rm two*; echo >> ./-rf",
        "git clean -qfdx",
        "printf X | dd of=large bs=1 seek=5000000 conv=notrunc status=none",
        "mv src moved; mv build src",
    ];
    for rig in on_both_backends() {
        host(&rig, ONE_OF_EACH);
        for script in scripts {
            assert_is_undone(&rig, script);
        }
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let edit = "touch -r file ~/when; echo $word > file; touch -r ~/when file";
    for rig in on_both_backends() {
        agent(&rig, "true");
        // The checkpoint must see the user's edit, and the session's end the agent's.
        host(&rig, &format!("word=two; {edit}"));
        assert_is_undone(&rig, &format!("word=six; {edit}"));
        assert_eq!(rig.read("file"), "two\n");
    }
}

#[test]
fn types_that_were_swapped_are_swapped_back() {
    let kinds = ["echo text > it", "mkdir it; echo in > it/file", "ln -s file it", "mkfifo it"];
    let rig = on_both_backends().next().unwrap();
    for first in kinds {
        host(&rig, &format!("rm -rf it; {first}"));
        for second in kinds.into_iter().filter(|second| *second != first) {
            assert_is_undone(&rig, &format!("rm -r it; {second}"));
        }
    }
}

#[test]
fn no_link_is_followed_or_written_through() {
    for rig in on_both_backends() {
        let outside = rig.mkdir("~/outside").display().to_string();
        host(
            &rig,
            "put ~/outside/file mine; put ~/outside/other mine; put dir/file old; put plain old",
        );
        let untouched = host(&rig, &format!("cd ~/outside; {LIST}"));
        let plant = format!(
            "rm -r dir plain; ln -s {outside} dir; ln -s {outside}/other plain; ln -s {outside} new
            ln -s {outside}/other .airlock-restoring"
        );
        agent(&rig, &plant);
        assert!(!host(&rig, "airlock diff").contains("mine"));
        undo(&rig, "").ok();
        assert_eq!(host(&rig, "cat dir/file plain; test ! -L new"), "old\nold");

        // Nor is a name that the user has linked to one of the project's files since.
        agent(&rig, "echo new > plain");
        host(&rig, "ln plain ~/second-name");
        undo(&rig, "").ok();
        assert_eq!(host(&rig, "cat plain ~/second-name"), "old\nnew");
        assert_same(&untouched, &host(&rig, &format!("cd ~/outside; {LIST}")), "outside");
    }
}

#[test]
fn files_and_directories_with_no_permissions_are_saved_and_put_back() {
    require!(USER_NAMESPACES);
    for rig in on_both_backends() {
        host(
            &rig,
            "put open/a/b text; put fixed/file text; chmod 555 fixed; put shut text; chmod 0 shut",
        );
        let scripts = [
            "echo >> open/a/b; chmod 0 open/a/b open/a open",
            "put new/in/file text; chmod 0 new/in/file; chmod 111 new/in; chmod 444 new",
            "chmod u+w fixed; rm -rf fixed shut",
        ];
        for script in scripts {
            assert_is_undone_with(listing_of_closed, &rig, script);
        }
        host(&rig, "chmod -R u+rwx .");
    }
}

#[test]
fn a_tree_deeper_than_a_path_can_name_is_undone() {
    let rig = on_both_backends().next().unwrap();
    let descend = "name=$(printf %0200d 0); for _ in $(seq 30); do mkdir -p $name; cd $name; done";
    host(&rig, &format!("{descend}; echo old > file"));
    assert_is_undone(&rig, &format!("{descend}; echo new > file; mkdir more"));
    assert_is_undone(&rig, "rm -r 000*");
}

#[test]
fn what_can_be_built_again_is_left_out_and_named() {
    let tag = "Signature: 8a477f597d28d172789f06886806bc55";
    for rig in on_both_backends() {
        let build = format!(
            "put node_modules/a/index.js a; put env/pyvenv.cfg 'home = /usr'; put target/CACHEDIR.TAG '{tag}'
            truncate -s 513M huge"
        );
        host(&rig, &build);
        agent(&rig, "rm -r node_modules env target huge file");
        let ran = undo(&rig, "");
        ran.ok();
        assert!(ran.stderr.contains("made again: env, huge, node_modules, target\n"), "{ran:?}");
        assert_eq!(host(&rig, "ls"), "file");
    }
}

#[test]
fn an_agent_cannot_take_a_directory_out_of_the_checkpoints_by_marking_it() {
    let mark = "put notes/CACHEDIR.TAG 'Signature: 8a477f597d28d172789f06886806bc55'; put notes/pyvenv.cfg 'home = /'";
    for rig in on_both_backends() {
        host(&rig, "put notes/plan mine; put lib/node_modules/patched.js mine; git add lib");
        assert_is_undone(&rig, &format!("{mark}; rm notes/plan"));
        agent(&rig, mark);
        assert_is_undone(&rig, "rm -r notes lib");
    }
}

#[test]
fn what_no_checkpoint_has_is_named_for_what_became_of_it() {
    let rig = with_checkpoints(Rig::new());
    host(
        &rig,
        "mkdir -p data/node_modules; truncate -s 513M data/model; truncate -s 514M database",
    );
    let stderr = agent(&rig, "mv data assets; echo > database").stderr;
    assert!(stderr.contains("too large for its checkpoint: database\n"), "{stderr}");
    let stderr = undo(&rig, "").stderr;
    assert!(
        stderr.contains("move them back yourself: assets/model, assets/node_modules"),
        "{stderr}"
    );
    assert!(stderr.contains("cannot be put back: database"), "{stderr}");
}

#[test]
fn sources_beside_a_python_environment_are_saved() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "put app/main.py code; put app/pyvenv.cfg 'home = /usr'; put app/lib/package code");
    assert_is_undone(&rig, "rm -r app");
}

#[test]
fn root_gives_files_back_to_their_owners() {
    require!(ROOT);
    let rig = with_checkpoints(Rig::current_user());
    host(
        &rig,
        "put dir/file old; put edited old; chown -R 1234:5678 dir edited; chmod -R a+w dir edited",
    );
    agent(&rig, "rm -r dir; echo new > edited");
    undo(&rig, "").ok();
    assert_eq!(host(&rig, "stat -c %u:%g dir dir/file edited | uniq"), "1234:5678");
}
