//! A restriction that the user approved holds as they meant it, or is refused.

use crate::rig::{CANARY, Ran, Rig, Run, Server, require};

const COMMIT: &str = "git init -q; echo airlock.local.toml > .git/info/exclude; git add -A
    git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m one";

/// A script that prints each of `files` whose bytes can be read.
fn print_readable(files: &[&str]) -> String {
    let probe = |file| format!("if grep -qs {CANARY} '{file}'; then echo '{file}'; fi\n");
    files.iter().map(probe).collect()
}

fn fill(rig: &Rig, files: &[&str]) {
    for file in files {
        rig.write(file, CANARY);
    }
}

/// Asserts that of all these files, which the user can read, a session reads only `open`.
#[track_caller]
fn assert_hides(rig: &Rig, hidden: &[&str], open: &[&str]) {
    let all = [hidden, open].concat();
    fill(rig, &all);
    assert_eq!(rig.outside(&print_readable(&all)).run().ok(), all.join("\n"));
    assert_eq!(rig.inside(&print_readable(&all)).run().ok(), open.join("\n"));
}

#[test]
fn hide_reads_as_gitignore_does() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        "agent.filesystem.hide = ['/token', '/conf/db.yml', '/*.crt', '*.pem', 'id_rsa', 'vault/', \
         './top', './*.p12', 'config', '*.{jks,kdbx}', 'app/[id]/*.key', '.idea']",
    );
    rig.outside("git init -q").run().ok();
    let hidden = [
        "token",
        "conf/db.yml",
        "a.crt",
        "a.pem",
        "deep/er/a.pem",
        "node_modules/x/a.pem",
        "deploy/keys/id_rsa",
        "deep/vault/item",
        "top",
        "a.p12",
        "deep/config",
        "deep/a.kdbx",
        "app/[id]/a.key",
        "deep/.idea/sources.xml",
    ];
    let open = [
        "deep/token",
        "deep/conf/db.yml",
        "deep/a.crt",
        "deploy/keys/id_rsa.pub",
        "deep/top",
        "deep/a.p12",
        "node_modules/x/config",
    ];
    assert_hides(&rig, &hidden, &open);
    rig.inside("git status --short > /dev/null; cat .git/config").run().ok();
    let why = rig.airlock(["why", "deploy/keys/id_rsa"]).run();
    assert!(why.ok().contains("denied by hide \"./id_rsa\""), "{why:?}");
}

#[test]
fn hide_ignores_case() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        "agent.filesystem.hide = ['*.pem', 'clé', 'Conf/db.yml', 'Keys/*.TXT', '[!a-z]*.id']",
    );
    let hidden = ["a/KEY.PEM", "a/CLÉ", "conf/DB.yml", "keys/a.txt", "A.id"];
    assert_hides(&rig, &hidden, &["a/KEY.PUB", "conf/other.yml", "b.id"]);
}

#[test]
fn protect_reads_as_gitignore_does() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    fill(&rig, &["justfile", "a/justfile", "a/Makefile", "a/b/X.MK", "ci/old", "a/.vscode/x"]);
    fill(&rig, &["node_modules/x/Makefile"]);
    rig.approve("agent.filesystem.protect = ['/justfile', 'Makefile', '*.mk', 'ci/**', '.vscode']");
    let files =
        "justfile a/Makefile a/b/X.MK ci/new a/.vscode/x a/justfile node_modules/x/Makefile";
    let script = format!("for file in {files}; do if echo >> $file; then echo $file; fi; done");
    let ran = rig.inside(&script).run();
    assert_eq!(ran.ok(), "a/justfile\nnode_modules/x/Makefile");
    assert_eq!(ran.stderr.matches("Read-only file system").count(), 5, "{ran:?}");
    assert_eq!(rig.outside(&script).run().ok(), files.replace(' ', "\n"));
}

#[test]
fn a_missing_path_to_protect_is_refused_unless_it_is_meant_for_elsewhere() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut messages = Vec::new();
    for missing in ["justfile", "/justfile", "/.github/workflows"] {
        rig.approve(&format!("agent.filesystem.protect = ['{missing}']"));
        messages.push(rig.inside("true").run().refused("config-invalid").to_owned());
    }
    assert!(messages.iter().all(|message| message.contains("does not exist")), "{messages:?}");
    rig.global("agent.filesystem.protect = ['/justfile']");
    rig.approve("agent.filesystem.protect = ['/usr/share', '/Volumes/work/notes', 'ci/**']");
    rig.inside("true").run().ok();
}

#[test]
fn watch_is_read_widely_and_unwatch_narrowly() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("agent.filesystem = { watch = ['/run.me', '*.unit'], unwatch = ['.envrc'] }");
    rig.inside("mkdir a; touch run.me a/run.me a/x.unit .envrc a/.envrc").run().ok();
    let left = rig.outside("find . -type f | sort | xargs").run();
    assert_eq!(left.ok(), "./.envrc ./a/run.me ./airlock.toml");
}

#[test]
fn a_pattern_that_could_match_nothing_is_refused_with_the_right_spelling() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let above_project: std::path::PathBuf = rig.home.iter().take(2).collect();
    for (key, pattern, remedy) in [
        ("hide", above_project.to_str().unwrap(), "the whole project"),
        ("hide", "!keep.pem", "`reveal`"),
        ("hide", r"secrets\key.txt", "\"secrets/key.txt\""),
        ("protect", r"ci\*.yml", "\"ci/*.yml\""),
        ("hide", r"my\ key", "\"my key\""),
        ("hide", "$HOME/.netrc", "`~/`"),
        ("hide", "/home/$USER/.netrc", "`~/`"),
        ("hide", "{sandbox_root}/key", "`./`"),
        ("watch", "justfile ", "Remove the space"),
        ("hide", ".env, *.pem", "a string of its own"),
        ("hide", ".env *.pem", "a string of its own"),
        ("hide", "*.{pem, key}", "\"*.{pem,key}\""),
        ("hide", ".env{,.local}", "[\".env\", \".env.local\"]"),
        ("hide", "{~/.ssh,~/.aws}", "[\"~/.ssh\", \"~/.aws\"]"),
        ("hide", "key{1..3}", "key[1-3]"),
        ("hide", r"^.*\.pem$", "Write a glob"),
        ("hide", "keys/**.pem", "\"keys/**/*.pem\""),
        ("hide", "/bin", "\"./bin\""),
    ] {
        rig.write("airlock.toml", format!("agent.filesystem.{key} = ['{pattern}']"));
        let ran = rig.airlock(["trust", "--yes"]).run();
        assert!(ran.refused("config-invalid").contains(remedy), "{pattern}: {ran:?}");
    }
    rig.approve(
        r"agent.filesystem.hide = ['Screenshot *.png', 'routes/$id.tsx', 'a/\[id\]', './a, b']",
    );
    rig.global("agent.filesystem.hide = ['.ssh/key']");
    assert!(rig.inside("true").run().refused("config-invalid").contains("\"~/.ssh/key\""));
}

#[test]
fn a_global_pattern_with_no_slash_holds_in_every_project_and_grant() {
    require!(USER_NAMESPACES, LANDLOCK);
    let rig = Rig::new();
    rig.outside("git init -q").run().ok();
    fill(&rig, &["a/Makefile", "~/notes/open", ".env.test"]);
    rig.global(
        "[agent.filesystem]\nhide = ['token', '*.pem', 'config', 'project', './top']\n\
         protect = ['Makefile', 'missing', './absent']\nreveal = ['.env.test']\nread = ['~/notes']",
    );
    let hidden = ["token", "a/token", "a/b.pem", "top", "../notes/a/token", "../notes/a/b.pem"];
    assert_hides(&rig, &hidden, &["a/top", "../notes/top", "node_modules/x/config", ".env.test"]);
    rig.inside("cat .git/config").run().ok();
    rig.assert_denied("echo >> a/Makefile", "Read-only file system");

    let rig = Rig::new().on("landlock");
    rig.global("agent.filesystem = { hide = ['token', '*.pem'], read = ['~/notes'] }");
    assert_hides(&rig, &["../notes/a/token", "../notes/a/b.pem"], &["../notes/a/open"]);
}

#[test]
fn a_global_hide_holds_in_read_grants_for_the_agent_and_for_tools() {
    require!(USER_NAMESPACES, LANDLOCK);
    for backend in ["auto", "landlock"] {
        let rig = Rig::new().on(backend);
        let hidden =
            ["notes/a/KEY.pem", "tools/b/key.pem", "one.pem", "private/keys/a", "flag/a.pem"];
        let open = ["notes/a/open", "tools/b/open", "flag/open"];
        let all: Vec<String> = hidden
            .iter()
            .chain(&open)
            .map(|path| rig.home.join(path).display().to_string())
            .collect();
        let all: Vec<&str> = all.iter().map(String::as_str).collect();
        fill(&rig, &all);
        let probe = print_readable(&all);
        let script = format!("{probe}\nairlock exec -- look -c \"$0\"");
        let readable = |hide: &str| {
            rig.global(&format!(
                "agent.filesystem = {{ hide = [{hide}], read = ['~/notes', '~/one.pem', '~/private/keys'] }}\n\
                 tools.look = {{ command = ['sh'], extra_read = ['~/tools'] }}"
            ));
            let ran =
                rig.airlock(["run", "--allow-read=~/flag", "sh", "-c", &script, &probe]).run();
            let mut files: Vec<_> =
                rig.redact(ran.ok()).lines().map(|line| line.replace("/home/", "")).collect();
            files.sort();
            files
        };
        assert_eq!(readable("").len(), all.len(), "{backend}");
        assert_eq!(
            readable("'**/*.pem', '**/private'"),
            ["flag/open", "notes/a/open", "tools/b/open"]
        );
    }
}

#[test]
fn global_rules_hold_in_other_write_grants_and_spare_the_projects_own_name() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global(
        "agent.filesystem = { hide = ['**/*.pem', '**/project'], protect = ['**/Makefile'] }",
    );
    rig.write("~/sibling/a/Makefile", "");
    rig.approve("agent.filesystem.write = ['../sibling']");
    assert_hides(&rig, &["../sibling/a/key.pem"], &["../sibling/a/open", "open"]);
    rig.assert_denied("echo >> ../sibling/a/Makefile", "Read-only file system");
}

#[test]
fn a_snapshot_leaves_out_what_is_hidden_everywhere() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    fill(&rig, &["~/plugin/a/KEY.PEM", "~/plugin/a/open"]);
    rig.global("agent.filesystem.hide = ['**/*.pem']");
    rig.approve("snapshots.plugin = { path = '../plugin', env = 'PLUGIN' }");
    assert_eq!(rig.inside("ls $PLUGIN/a").run().ok(), "open");
}

#[test]
fn deny_args_hold_however_they_are_spelled() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        "tools.say = { command = ['echo'], deny_args = ['say auth *', '/bin/echo key', 'repo delete', \
         'push --force', '--jq', 'secret:*', 'api -X DELETE'] }\n\
         tools.s3 = { command = ['echo', 'bucket'], deny_args = ['echo bucket rm *', 'bucket mv *'] }",
    );
    let denied = [
        "say auth token",
        "say key",
        "say repo delete app",
        "say push origin --force",
        "say pr list --jq=.",
        "say secret list",
        "say api user -iXDELETE",
        "s3 rm a",
        "s3 mv a b",
    ];
    let script = denied.map(|call| format!("{call} || true\n")).concat();
    let ran = rig.inside(&format!("{script} say repo view; say push origin; s3 ls")).run();
    assert_eq!(ran.ok(), "repo view\npush origin\nbucket ls");
    assert_eq!(ran.stderr.matches("error[tool-denied]").count(), denied.len(), "{ran:?}");
}

#[test]
fn an_argument_rule_that_could_match_nothing_is_refused_or_pointed_out() {
    let rig = Rig::new();
    for (key, rule, remedy) in [
        ("allow_args", "gh pr *", "Write \"pr *\""),
        ("deny_args", "Bash(gh auth:*)", "the arguments alone"),
        ("deny_args", "auth|secret *", "one rule for each"),
        ("deny_args", "{auth,secret} *", "one rule for each"),
        ("deny_args", "^auth", "plain words"),
        ("deny_args", "repo delete <name>", "`*` for any argument"),
        ("deny_args", "\"auth token\"", "Leave them out"),
    ] {
        rig.write("airlock.toml", format!("tools.gh.{key} = ['{rule}']"));
        let ran = rig.airlock(["trust", "--yes"]).run();
        assert!(ran.refused("config-invalid").contains(remedy), "{rule}: {ran:?}");
    }
    let ran = rig.approve("tools.say = { command = ['echo'], allow_args = ['say pr *'] }");
    assert!(ran.stderr.contains("allows `say say pr *`"), "{ran:?}");
}

#[test]
fn an_allow_rule_can_hold_a_filter_or_a_subcommand_named_like_its_program() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("tools.say = { command = ['echo'], allow_args = ['echo echo *', 'jq .[]|.a'] }");
    assert_eq!(rig.inside("say echo a; say jq '.[]|.a'").run().ok(), "echo a\njq .[]|.a");
    rig.inside("say a").run().refused("tool-denied");
}

fn run_in(rig: &Rig, directory: &str, script: &str) -> Ran {
    rig.inside(script).current_dir(rig.path(directory)).run()
}

#[test]
fn the_local_layer_restricts_a_worktree_that_shares_no_approval_and_grants_nothing_there() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let hosts = ["open.test", "denied.test", "mine.test"];
    rig.global(&server.config(&["open.test", "denied.test"], &hosts));
    fill(&rig, &["conf/key", "conf/open", "Makefile", "~/notes/a"]);
    rig.write(
        "airlock.local.toml",
        "agent.filesystem = { hide = ['conf/key'], protect = ['Makefile', 'untracked'], read = ['~/notes'] }\n\
         network = { deny = ['denied.test'], allow = ['mine.test'], routes = [{ host = 'open.test', deny = ['* /admin'] }] }\n\
         tools.say = { override = true, command = ['echo'], deny_args = ['auth *'] }\n\
         tools.fetch = { override = true, command = ['echo'], network = [] }",
    );
    rig.approve("tools.say.command = ['echo']\ntools.fetch.command = ['echo']");
    let add = "git worktree add -q ../tree; git worktree add -q ../own; touch untracked
        for tree in tree own; do cd ../$tree; airlock trust --revoke; airlock trust --yes; done
        echo 'agent.env.A = \"a\"' > airlock.local.toml; airlock trust --yes";
    rig.outside(&format!("{COMMIT}\n{add}")).run().ok();

    let script = "cat conf/key || true; echo >> Makefile || true; cat ~/notes/a || true
        say auth token || true; airlock exec -- fetch || true; say hello; cat conf/open; echo
        for url in denied.test mine.test open.test/admin open.test/x; do curl -s http://$url; done";
    for tree in ["~/tree", "~/own"] {
        let ran = run_in(&rig, tree, script);
        assert!(ran.ok().starts_with(&format!("hello\n{CANARY}\n")), "{ran:?}");
        assert_eq!(ran.stdout.matches("error[host-denied]").count(), 2, "{ran:?}");
        assert!(ran.stdout.contains("error[route-denied]"), "{ran:?}");
        assert!(ran.stdout.ends_with("served open.test /x\n"), "{ran:?}");
        for error in [
            "key: Permission denied",
            "Read-only",
            "a: No such file",
            "[tool-denied]",
            "[tool-unknown]",
        ] {
            assert!(ran.stderr.contains(error), "{error}: {ran:?}");
        }
    }
    let shown = rig.airlock(["config"]).current_dir(rig.path("~/tree")).run();
    assert!(shown.ok().contains("in the main checkout, ~/project, hold here too"), "{shown:?}");

    // Only the user can take a restriction back.
    rig.write("airlock.local.toml", "");
    assert!(run_in(&rig, "~/tree", "cat conf/key").stderr.contains("Permission denied"));
    rig.airlock(["trust", "--yes"]).run().ok();
    let control =
        run_in(&rig, "~/tree", "cat conf/key; echo >> Makefile; fetch; curl -s denied.test");
    assert_eq!(control.ok(), format!("{CANARY}\nserved denied.test /"));
}

#[test]
fn a_local_routes_rules_hold_in_a_worktree_whatever_opens_the_host() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let hosts = ["a.x.test", "b.x.test", "c.x.test", "flag.test", "shut.test"];
    rig.global(&server.config(&["*.x.test"], &hosts));
    rig.write(
        "airlock.local.toml",
        "network.routes = [{ host = '*.x.test', deny = ['* /admin', '* /café'] }, \
         { host = 'c.x.test', allow = ['GET /docs'] }, { host = 'flag.test', deny = ['* /admin'] }, \
         { host = 'shut.test', allow = ['GET /**'] }]",
    );
    rig.approve(
        "network.routes = [{ host = 'a.x.test' }, { host = '**.x.test', allow = ['GET /*'] }]",
    );
    let add =
        "git worktree add -q ../tree; cd ../tree; airlock trust --revoke; airlock trust --yes";
    rig.outside(&format!("{COMMIT}\n{add}")).run().ok();
    let served = ["a.x.test/a", "b.x.test/a", "c.x.test/docs", "flag.test/a"];
    let refused = [
        "a.x.test/admin",
        "b.x.test/admin",
        "b.x.test/caf%C3%A9",
        "b.x.test/a/b",
        "c.x.test/a",
        "flag.test/admin",
    ];
    let urls = [&served[..], &refused].concat().join(" ");
    let script = format!("for url in {urls} shut.test; do curl -s http://$url; done");
    let mut session = rig.airlock(["run", "--allow-host=flag.test", "sh", "-c", &script]);
    let ran = session.current_dir(rig.path("~/tree")).run();
    for url in served {
        assert!(ran.ok().contains(&format!("served {}\n", url.replace('/', " /"))), "{ran:?}");
    }
    assert_eq!(ran.stdout.matches("error[route-denied]").count(), refused.len(), "{ran:?}");
    assert_eq!(ran.stdout.matches("error[host-denied]").count(), 1, "{ran:?}");
}

#[test]
fn the_local_layer_restricts_the_worktrees_of_a_bare_repository_and_of_a_submodule() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    fill(&rig, &["key", "open"]);
    let layout = "cd ..; git clone -q --bare project bare.git
        git -C bare.git worktree add -q ../first; git -C bare.git worktree add -q ../second
        git init -q outer; git -C outer -c protocol.file.allow=always submodule add -q ../project sub
        git -C outer/sub worktree add -q ../../third";
    rig.outside(&format!("{COMMIT}\n{layout}")).run().ok();
    let probe = print_readable(&["key", "open"]);
    for (main, tree) in [("~/first", "~/second"), ("~/outer/sub", "~/third")] {
        assert_eq!(run_in(&rig, tree, &probe).ok(), "key\nopen");
        rig.write(format!("{main}/airlock.local.toml"), "agent.filesystem.hide = ['key']");
        rig.airlock(["trust", "--yes"]).current_dir(rig.path(main)).run().ok();
        assert_eq!(run_in(&rig, tree, &probe).ok(), "open");
    }
}

#[test]
fn the_local_layer_restricts_a_worktree_inside_the_checkout_and_a_sub_project() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    fill(&rig, &["conf/key", "app/conf/key", "app/open"]);
    for root in [".", "app"] {
        rig.write(format!("{root}/airlock.local.toml"), "agent.filesystem.hide = ['conf/key']");
    }
    let add = "git worktree add -q trees/inner; git worktree add -q ../tree
        airlock trust --yes; cd app; airlock trust --yes";
    rig.outside(&format!("{COMMIT}\n{add}")).run().ok();
    let probe = print_readable(&["conf/key", "app/open", "open"]);
    assert_eq!(run_in(&rig, "trees/inner", &probe).ok(), "app/open");
    assert_eq!(run_in(&rig, "~/tree/app", &probe).ok(), "open");
    rig.outside("git init -q ../tree/conf").run().ok();
    assert!(run_in(&rig, "~/tree/conf", "cat key").stderr.contains("Permission denied"));
}

#[test]
fn a_relative_path_is_shared_with_a_worktree_only_if_it_leads_to_the_same_place() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/file", "approved");
    rig.write("~/far/data/file", CANARY);
    rig.outside(&format!("{COMMIT}\ngit worktree add -q ../near; git worktree add -q ../far/tree"))
        .run()
        .ok();
    for (file, config) in [
        ("airlock.toml", "agent.filesystem.read = ['../data']"),
        ("airlock.toml", "secrets.A = { source = 'file', path = './../data/file' }"),
        ("airlock.toml", "tools.a = { command = ['cat'], extra_read = ['a/../../data'] }"),
        ("airlock.toml", "tools.a.command = ['diff', '--from-file=../data/file']"),
        ("airlock.local.toml", "network.extra_ca = ['../data/file']"),
    ] {
        rig.write(file, config);
        let share = format!("airlock trust --yes; cp {file} ../near; cp {file} ../far/tree");
        rig.outside(&format!("mkdir -p a; {share}; cd ../near; airlock trust --status")).run().ok();
        let far = run_in(&rig, "~/far/tree", "true");
        let message = far.refused("trust-unapproved");
        assert!(message.contains("leads elsewhere") && message.contains(config), "{far:?}");
    }
    let approve_there =
        "rm airlock.local.toml; echo 'agent.filesystem.read = [\"../data\"]' > airlock.toml
        airlock trust --yes; airlock run cat ../data/file";
    assert_eq!(rig.outside(approve_there).current_dir(rig.path("~/far/tree")).run().ok(), CANARY);
}

#[test]
fn an_agent_cannot_cut_its_worktree_loose_from_the_local_layer() {
    require!(USER_NAMESPACES, LANDLOCK);
    for backend in ["auto", "landlock"] {
        let rig = Rig::new().on(backend);
        rig.write("airlock.local.toml", "network.deny = ['denied.test']");
        rig.outside(&format!("{COMMIT}\nairlock trust --yes")).run().ok();
        let cuts = [
            "rm .git",
            "echo 'gitdir: /nowhere' > .git",
            "rm $own/commondir",
            "echo /nowhere > $own/gitdir",
            "mv $own $own-moved",
        ];
        for (index, cut) in cuts.iter().enumerate() {
            let tree = format!("~/tree{index}");
            rig.outside(&format!("git worktree add -q {tree}")).run().ok();
            run_in(&rig, &tree, &format!("own=$(git rev-parse --git-dir); {cut} || true")).ok();
            let shown = rig.airlock(["config"]).current_dir(rig.path(&tree)).run();
            assert!(shown.ok().contains("denied.test"), "{backend}, {cut}: {shown:?}");
        }
    }
}
