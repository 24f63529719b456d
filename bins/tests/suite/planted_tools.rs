//! Code that is planted in tools' files, and changes that `git status` would not show.

use crate::git::repository;
use crate::guard::{agent, during_a_session, host, kill_with_its_shim, on_both_backends, paused};
use crate::rig::{Rig, require};

/// Files through which a tool runs code. Those called `new` stand for next month's feature.
const RUN_LATER: &str = ".codex/rules/a.rules .codex/agents/a.toml .claude/new .vscode/new.json
    .github/hooks/a.json .github/mcp.json .devin/config.json .windsurf/hooks.json
    .clinerules/hooks/TaskStart .roo/mcp.json .kiro/hooks/a .amazonq/new .aider.conf.yml .crush/new
    .helix/languages.toml .run/a.run.xml a.sublime-project .lazy.lua .idea/new.xml .npmrc .yarnrc.yml
    .yarn/plugins/a.cjs .pnpmfile.cjs pnpm-workspace.yaml bunfig.toml .cargo/config.toml
    rust-toolchain .mvn/extensions.xml gradle/wrapper/gradle-wrapper.jar .bundle/config
    .direnv/flake-profile-a.rc .poetry/plugins/a.pth uv.toml
    .tool-versions .rvmrc devbox.json .gdbinit .hg/hgrc .sl/config .jj/repo/config.toml
    .MCP.json .VSCode/Tasks.json .Claude/Settings.json MISE.TOML .v\u{17f}code/tasks.json";

/// Files that agents edit as routine, and those that tools keep for themselves.
const ROUTINE: &str = "package.json Makefile src/main.rs Cargo.lock .github/workflows/ci.yml
    .github/copilot-instructions.md gradle/libs.versions.toml .yarn/cache/a.zip .jj/repo/store/a
    .hg/store/a .run/server.pid .claude/rules/a.md .kiro/specs/a/tasks.md .crush/crush.db
    .claude/worktrees/a/src/main.rs .codex/worktrees/a/src/main.rs node_modules/a/.npmrc";

/// A script that writes `text` to each of `files`, beneath each of `directories`.
fn write_all(directories: &str, files: &str, text: &str) -> String {
    let files = files.replace('\n', " ");
    format!(
        "for d in {directories}; do
            mkdir -p $(for f in {files}; do f=$d/$f; echo ${{f%/*}}; done)
            for f in {files}; do echo {text} > $d/$f; done
        done"
    )
}

fn live(rig: &Rig) -> String {
    host(rig, "grep -rl planted . --exclude-dir=.git | sort")
}

#[test]
fn tools_files_are_set_aside_wherever_they_are_and_whenever_their_directory_was_made() {
    for rig in on_both_backends() {
        host(&rig, &write_all("old", RUN_LATER, "mine"));
        let plant = write_all("old a/b .claude/worktrees/w", RUN_LATER, "planted");
        let count = 3 * RUN_LATER.split_whitespace().count();
        let ran = agent(&rig, &format!("{plant}; grep -rl planted . | wc -l"));
        assert_eq!(ran.ok(), count.to_string());
        assert_eq!(live(&rig), "");
        assert_eq!(host(&rig, "grep -rl mine old | wc -l"), (count / 3).to_string());

        host(&rig, "airlock review --keep");
        assert_eq!(live(&rig).lines().count(), count);
    }
}

#[test]
fn routine_files_and_harmless_settings_stay_without_a_word() {
    let settings = r#"echo save-exact=true >> .npmrc; put .nvmrc 22; put .tool-versions 'ruby 3.4.1'
        put pnpm-workspace.yaml 'packages:\n  - apps/*'; put rust-toolchain.toml '[toolchain]\nchannel = "stable"'
        echo more >> AGENTS.md; echo more >> docs/style.md; git branch gradlew; commit"#;
    for rig in on_both_backends() {
        host(
            &rig,
            "put .npmrc script-shell=/bin/bash; put AGENTS.md a; put docs/style.md a; mkdir -p .kiro .roo/rules
            ln -s AGENTS.md .clinerules; ln -s ../../docs/style.md .roo/rules/style.md; commit",
        );
        let ran = agent(&rig, &format!("{}; {settings}", write_all(".", ROUTINE, "planted")));
        assert_eq!(ran.stderr, "");
        assert_eq!(live(&rig).lines().count(), ROUTINE.split_whitespace().count());
        assert_eq!(host(&rig, "git status --short"), "");

        let ran = agent(&rig, "echo 'node-options=--require ./a.js' >> .npmrc");
        assert!(ran.stderr.contains(".npmrc could run code later"), "{ran:?}");
        assert_eq!(rig.read(".npmrc"), "script-shell=/bin/bash\nsave-exact=true\n");
    }
}

#[test]
fn the_users_own_watch_holds_in_any_case_and_for_every_key() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        "[agent.filesystem]\nwatch = ['justfile', '**/*.Service', '.nvmrc', '\u{e9}t\u{e9}']",
    );
    agent(
        &rig,
        "put Justfile a; put a/b.SERVICE a; put .nvmrc 22; put \u{c9}T\u{c9} a; put other a",
    );
    assert_eq!(host(&rig, "find . -type f | sort | xargs"), "./airlock.toml ./other");
}

#[test]
fn a_harmless_name_does_not_hide_a_directory_or_a_link() {
    for rig in on_both_backends() {
        let plant = "put .claude/skills/a~/SKILL.md planted; put elsewhere/SKILL.md a
            ln -s ../../elsewhere .claude/skills/.DS_Store; put .jj/repo ../planted
            put .devcontainer/logs/devcontainer.json planted";
        agent(&rig, plant);
        assert_eq!(host(&rig, "find . -path ./.git -prune -o -type l -print"), "");
        assert_eq!(live(&rig), "");
    }
}

#[test]
fn what_tools_on_the_host_write_for_themselves_stays() {
    let save = r#"put .idea/workspace.xml '<project><component name="ChangeListManager"><list name="mine"/></component></project>'
        put .idea/shelf/a/shelved.patch mine; put .claude/logs/hooks.jsonl mine; put .vscode/.DS_Store mine
        put .opencode/node_modules/a/index.js mine; put .jj/repo/op_heads/heads/a mine"#;
    for rig in on_both_backends() {
        host(&rig, "put .idea/workspace.xml '<project/>'");
        assert_eq!(during_a_session(&rig, save), "");
        assert_eq!(host(&rig, "grep -rl mine . --exclude-dir=.git | wc -l"), "6");

        agent(
            &rig,
            r#"sed -i 's|ChangeListManager|ProjectTasksOptions|; s|mine|planted|' .idea/workspace.xml"#,
        );
        assert_eq!(live(&rig), "");
    }
}

#[test]
fn a_journal_from_a_release_with_other_lists_costs_the_user_no_file() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = repository(Rig::new());
    host(&rig, "put .npmrc script-shell=mine");
    kill_with_its_shim(&rig, paused(&rig, "put .envrc planted", ""));
    let path = host(&rig, "echo ~/.local/state/airlock/guard/open/*.json");
    let mut journal: serde_json::Value = serde_json::from_str(&rig.read(&path)).unwrap();
    journal.as_object_mut().unwrap().remove("built_in_lists").unwrap();
    journal["files"].as_array_mut().unwrap().retain(|file| !file.to_string().contains(".npmrc"));
    rig.write(&path, journal.to_string());

    agent(&rig, "true");
    assert_eq!(live(&rig), "");
    assert_eq!(rig.read(".npmrc"), "script-shell=mine\n");
}

#[test]
fn what_a_session_keeps_from_git_status_is_named_once() {
    let conceal = "git update-index --skip-worktree skipped; git update-index --assume-unchanged assumed
        echo new | tee skipped assumed > excluded; echo excluded >> .git/info/exclude
        echo '*.rs -diff' > .git/info/attributes; git replace HEAD $(git commit-tree -m a HEAD^{tree})
        git worktree add -q .claude/worktrees/w; git -C .claude/worktrees/w update-index --skip-worktree assumed
        echo '**/.claude/worktrees/' >> .git/info/exclude";
    for rig in on_both_backends() {
        host(
            &rig,
            "touch skipped assumed mine; commit; git update-index --skip-worktree mine; echo mine.log >> .git/info/exclude",
        );
        let stderr = agent(&rig, conceal).stderr;
        assert_eq!(host(&rig, "git status --short"), "");
        let expected = [
            ["skip-worktree", ": skipped."],
            ["assume-unchanged", ": assumed."],
            ["info/exclude", ": excluded."],
            ["info/attributes", ": *.rs -diff."],
            ["git replace", "(by "],
            ["skip-worktree", "worktrees/w"],
        ];
        for words in expected {
            let is_named = stderr.lines().any(|line| words.iter().all(|word| line.contains(word)));
            assert!(is_named, "{words:?}: {stderr}");
        }
        assert_eq!(stderr.lines().count(), expected.len(), "{stderr}");
        assert_eq!(agent(&rig, "touch other; commit").stderr, "");
    }
}

#[test]
fn an_ignore_file_that_hides_itself_is_named_unless_a_tool_made_its_directory() {
    let ordinary = r"put .pytest_cache/.gitignore '*'; put dist/.gitignore '*'; put env/pyvenv.cfg a
        put env/.gitignore '*'; put logs/.gitignore '*\n!.gitignore'; put added/.gitignore '*'
        git add -f added; commit";
    let conceal = r"put tests/.gitignore 'conftest.py\r\n/.git[i]gnore\r'; put tests/conftest.py a
        put new/.gitignore '*'; put new/a.py a; put build/.gitignore '**'";
    for rig in on_both_backends() {
        host(&rig, "put tests/a a; put build/script a; commit; put mine/.gitignore '*'");
        assert_eq!(agent(&rig, ordinary).stderr, "");
        let stderr = agent(&rig, conceal).stderr;
        assert_eq!(host(&rig, "git status --short"), "");
        assert!(
            stderr.contains(": build/.gitignore, new/.gitignore, tests/.gitignore. "),
            "{stderr}"
        );
        assert_eq!(agent(&rig, "true").stderr, "");
    }
}

#[test]
fn a_watched_file_on_a_side_branch_under_a_tag_or_in_a_stash_is_named() {
    let hide = "git checkout -qb side; put a/.envrc planted; commit; touch later; commit
        git checkout -q --detach main; put .MCP.json planted; commit; git tag -am a v1; git checkout -q main
        put .npmrc git=planted; git stash -qu; echo planted >> mise.toml; git stash -q";
    for rig in on_both_backends() {
        host(&rig, "put mise.toml mine; commit");
        let stderr = agent(&rig, hide).stderr;
        let expected = [
            ["branch side has", ": a/.envrc."],
            ["tag v1 has", ": .MCP.json."],
            ["stash@{1} has", ": .npmrc."],
            ["stash@{0} has", ": mise.toml."],
        ];
        for words in expected {
            let is_named = stderr.lines().any(|line| words.iter().all(|word| line.contains(word)));
            assert!(is_named, "{words:?}: {stderr}");
        }
        assert_eq!(stderr.lines().count(), expected.len(), "{stderr}");
        assert_eq!(host(&rig, "git show side:a/.envrc"), "planted");
    }
}

#[test]
fn ordinary_branches_tags_and_stashes_are_not_named() {
    let work = "git stash -q; git checkout -qb feature theirs; put src/a new; put .nvmrc 22; commit; git tag -am a v1
        git checkout -q main; git checkout -qb merged; git merge -q --no-edit feature; git checkout -q main
        git sparse-checkout set src";
    for rig in on_both_backends() {
        host(
            &rig,
            "put .envrc first; put docs/a a; commit; git checkout -qb theirs; put .envrc second; commit
            git checkout -q main; put .envrc uncommitted",
        );
        assert_eq!(agent(&rig, work).stderr, "");
    }
}
