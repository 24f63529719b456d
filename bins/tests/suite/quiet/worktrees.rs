//! Linked worktrees share the main checkout's local layer and caches.

use crate::rig::{CANARY, Ran, Rig, Run, Server, require};

const LOCAL: &str = "airlock.local.toml";

/// Commits the project, and adds the worktrees `~/one` and `~/two` and a copy, `~/pretender`.
fn add_worktrees(rig: &Rig) {
    let script = "git init -q; printf 'airlock.local.toml\nmine*\n' > .gitignore; git add -A
        git -c user.name=a -c user.email=a@a.test commit -qm one
        git worktree add -q ../one; git worktree add -q ../two; cp -r ../one ../pretender";
    rig.outside(script).run().ok();
}

fn run_in(rig: &Rig, directory: &str, script: &str) -> Ran {
    rig.inside(script).current_dir(rig.path(directory)).run()
}

fn on_host_in(rig: &Rig, directory: &str, script: &str) -> Ran {
    rig.outside(script).current_dir(rig.path(directory)).run()
}

#[test]
fn grants_bindings_and_programs_are_shared_as_they_were_approved() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/notes/a", "note\n");
    rig.write("key", CANARY);
    rig.write("mine.txt", "");
    rig.script("mine.sh", "echo approved-value");
    rig.write(
        LOCAL,
        "agent.filesystem = { read = ['~/notes', 'mine.txt'], hide = ['./key'], protect = ['./mine.txt'] }\n\
         secrets.A = { source = 'command', command = ['./mine.sh'] }",
    );
    rig.approve("secrets.A = {}\nagent.env.B = { secret = 'A' }");
    add_worktrees(&rig);
    let probe = "cat ~/notes/a; echo $B; ! cat key";
    assert_eq!(run_in(&rig, "~/one", probe).ok(), "note\napproved-value");

    rig.write(LOCAL, "agent.env.C = 'unapproved'");
    rig.script("mine.sh", "echo planted-value");
    rig.script("~/one/mine.sh", "echo planted-value");
    assert_eq!(
        run_in(&rig, "~/one", &format!("echo $C; {probe}")).ok().trim(),
        "note\napproved-value"
    );

    rig.write("~/two/airlock.local.toml", "agent.env.C = 'own'");
    run_in(&rig, "~/two", "true").refused("trust-unapproved");
    on_host_in(&rig, "~/two", "airlock trust --yes").ok();
    assert_eq!(
        run_in(&rig, "~/two", &format!("echo $C; {probe}")).ok(),
        "own\nnote\napproved-value"
    );
}

#[test]
fn no_grant_reaches_a_pretender_a_revoked_worktree_or_one_where_it_means_another_place() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/notes/a", CANARY);
    rig.write("~/far/notes/a", CANARY);
    rig.write(LOCAL, "agent.filesystem.read = ['../notes']");
    add_worktrees(&rig);
    let script =
        "airlock trust --yes; git worktree add -q ../far/tree; cd ../two; airlock trust --revoke";
    rig.outside(script).run().ok();
    assert_eq!(run_in(&rig, "~/one", "cat ../notes/a").ok(), CANARY);
    for tree in ["~/pretender", "~/two", "~/far/tree"] {
        assert!(run_in(&rig, tree, "cat ../notes/a").stderr.contains("No such file"), "{tree}");
        on_host_in(&rig, tree, "airlock allow --save a.test; test -f airlock.local.toml").ok();
    }
    assert!(!rig.read(LOCAL).contains("a.test"));
}

#[test]
fn a_layer_that_does_not_fit_a_worktree_only_restricts_it() {
    require!(USER_NAMESPACES);
    for (local, repo) in [
        ("tools.a.command = ['~/project/mine.sh']", ""),
        ("tools.a.command = ['echo']", "tools.a.command = ['true']"),
    ] {
        let rig = Rig::new();
        rig.script("mine.sh", "true");
        rig.write(LOCAL, format!("{local}\nagent.env.A = 'shared'\nnetwork.deny = ['a.test']"));
        rig.approve("");
        add_worktrees(&rig);
        rig.write("~/one/airlock.toml", repo);
        assert!(
            on_host_in(&rig, "~/one", "airlock trust --yes; airlock config")
                .ok()
                .contains("a.test")
        );
        assert_eq!(run_in(&rig, "~/one", "echo $A").ok(), "");
        assert_eq!(rig.inside("echo $A").run().ok(), "shared");
    }
}

#[test]
fn a_host_saved_in_one_worktree_reaches_the_others() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&[], &["a.test", "b.test"]));
    add_worktrees(&rig);
    let mut running =
        rig.inside("echo ready; read _; curl -s a.test").current_dir(rig.path("~/two")).start();
    assert_eq!(running.line(), "ready");
    on_host_in(&rig, "~/one", "airlock allow --save a.test; test ! -e airlock.local.toml").ok();
    running.send("");
    assert!(running.finish().ok().contains("served"));
    for tree in [".", "~/one", "~/two"] {
        assert!(run_in(&rig, tree, "curl -s a.test").ok().contains("served"), "{tree}");
    }
    assert!(run_in(&rig, "~/pretender", "curl -s a.test").ok().contains("error[host-denied]"));

    // A copy of the file stays approved.
    on_host_in(&rig, "~/one", "cp ../project/airlock.local.toml .; airlock deny --save b.test")
        .ok();
    on_host_in(&rig, "~/one", "airlock allow --save b.test").ok();
    for tree in [".", "~/one", "~/two"] {
        assert!(run_in(&rig, tree, "curl -s b.test").ok().contains("served"), "{tree}");
    }
}

#[test]
fn caches_are_shared_and_the_rest_of_a_home_is_not() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        add_worktrees(&rig);
        rig.inside("mkdir ~/.npm; echo main > ~/.npm/a; touch ~/.profile").run().ok();
        let fill = "cat ~/.npm/a; test ! -e ~/.profile; mkdir -p ~/.cargo/registry; echo one > ~/.cargo/registry/b";
        assert_eq!(run_in(&rig, "~/one", fill).ok(), "main");
        let probe = "cat ~/.npm/a ~/.cargo/registry/b";
        for tree in ["~/two", ".", "~/one"] {
            assert_eq!(run_in(&rig, tree, probe).ok(), "main\none", "{tree}");
        }
        assert_eq!(run_in(&rig, "~/pretender", &format!("{probe} || true")).ok(), "");
    }
}
