//! The project's untracked `.env` files read as empty.

use crate::daemon::DaemonRig;
use crate::git::repository;
use crate::rig::{CANARY, Rig, Run, require};

fn secret() -> String {
    format!("KEY={CANARY}\n")
}

#[test]
fn untracked_ones_read_as_empty_at_any_depth_and_the_user_is_told_once() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write(".env.example", "KEY=an example value\n");
    rig.outside("git add -A; git commit -qm example; git init -q nested").run().ok();
    let files = [
        ".env",
        ".ENV.Local",
        "a/b/c/.env.production",
        ".vscode/.env",
        "nested/.env",
        "dev.vars",
        ".envs/.production/.django",
    ];
    for file in files {
        rig.write(file, secret());
    }
    rig.link("a/.env", "../dev.vars");
    rig.write("node_modules/package/.env", "shipped");
    let read = format!("cat {} a/.env .env.example node_modules/package/.env", files.join(" "));

    let first = rig.inside(&read).run();
    assert_eq!(first.ok(), "KEY=an example value\nshipped");
    assert!(first.stderr.contains("a/b/c/.env.production") && first.stderr.contains("reveal = ["));
    let second = rig.inside(&read).run();
    assert_eq!((&*second.stdout, &*second.stderr), (&*first.stdout, ""));
    assert_eq!(rig.outside(&read).run().ok().matches(CANARY).count(), files.len() + 1);

    rig.write(".env.new", secret());
    let third = rig.inside("cat .env.new").run();
    assert!(third.ok().is_empty() && third.stderr.contains(": .env.new."), "{third:?}");
}

#[test]
fn the_agent_can_neither_change_one_nor_uncover_it_for_its_next_session() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write("app/.env", secret());
    let attempts = "for attempt in 'echo x > app/.env' 'rm app/.env' 'mv app/.env x' 'mv app b' 'ln app/.env x'; do
            if bash -c \"$attempt\" 2> /dev/null; then echo $attempt; fi
        done
        git update-index --add --cacheinfo 100644,$(git rev-parse :file),app/.env; git commit -qm track";
    assert_eq!(rig.inside(attempts).run().ok(), "");
    assert_eq!(rig.inside("cat app/.env").run().ok(), "");
    assert_eq!(rig.read("app/.env"), secret());
    // Once the user has really put it in the repository, there is nothing to hide.
    rig.outside("git add app/.env").run().ok();
    assert_eq!(rig.inside("cat app/.env").run().stdout, secret());
}

#[test]
fn reveal_takes_one_back_but_never_what_hide_names() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for file in [".env", ".env.local", ".env.production"] {
        rig.write(file, secret());
    }
    rig.approve(
        "[agent.filesystem]\nreveal = ['.env', '.env.production']\nhide = ['.env.production']",
    );
    assert_eq!(rig.inside("cat .env .env.local; echo MORE=1 >> .env").run().stdout, secret());
    rig.assert_denied("cat .env.production", "Permission denied");
    let why = rig.airlock(["why", ".env.local"]).run();
    assert!(why.ok().contains("reveal"), "{why:?}");
}

#[test]
fn a_template_or_a_direnv_script_with_no_value_in_it_stays() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write(".env.example", "KEY=\n");
    rig.write(".envrc", "use flake\n");
    rig.write(".env.sample", secret());
    rig.write("a/.envrc", format!("export {}", secret()));
    let ran = rig.inside("cat .env.example .envrc .env.sample a/.envrc").run();
    assert_eq!(ran.ok(), "KEY=\nuse flake");
}

#[test]
fn a_template_with_placeholders_stays_on_each_backend() {
    let template = "# Copy this to .env, and don't commit it. See https://docs.example.com/setup
        NODE_ENV=development # or production
        DATABASE_URL=postgresql://user:password@localhost:5432/mydb
        REDIS_URL=\"redis://127.0.0.1:6379/0\"
        AWS_REGION=us-east-1
        S3_BUCKET=my-bucket
        SMTP_HOST=smtp.example.com
        JWT_SECRET=change-me-in-production
        STRIPE_KEY=sk_test_xxxxxxxxxxxxxxxxxxxxxxxx
        OPENAI_API_KEY=sk-your-key-here";
    for rig in Rig::on_both_backends() {
        rig.write(".env.example", template);
        let ran = rig.inside("cat .env.example").run();
        assert_eq!((ran.ok(), &*ran.stderr), (template, ""));
    }
}

#[test]
fn a_template_or_a_direnv_script_is_hidden_wherever_it_has_a_secret() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let files = [
        (".envrc", "curl -H 'X-Auth: @@' https://a.test"),
        (".envrc", "use vault @@"),
        (".envrc", "login --password sesame"),
        (".env.sample", "# token: sesame"),
        (".env.sample", "KEY=1 # was @@"),
        (".env.sample", "KEY=your-@@"),
        (".env.sample", "URL=postgres://user:swordfish@localhost/app"),
    ];
    for (number, (name, text)) in files.iter().enumerate() {
        rig.write(format!("{number}/{name}"), text.replace("@@", CANARY) + "\n");
    }
    assert_eq!(rig.outside("cat */.env*").run().ok().lines().count(), files.len());
    assert_eq!(rig.inside("cat */.env*").run().ok(), "");
}

#[test]
fn a_directory_of_them_is_hidden_and_a_virtual_environment_is_not() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write("~/other/.envs/.production/.django", secret());
    rig.write("~/other/.env/pyvenv.cfg", "home = /usr/bin\n");
    rig.outside("git init -q ~/other").run().ok();
    let read = "cd ../other; cat .envs/.production/.django .env/pyvenv.cfg";
    let ran = rig.airlock(["run", "--allow-read", "../other", "--", "bash", "-ec", read]).run();
    assert_eq!(ran.ok(), "home = /usr/bin");
    assert!(rig.outside(read).run().ok().contains(CANARY));
}

#[test]
fn git_leaves_one_alone_that_it_does_not_ignore() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write("a b/.env", secret());
    let script = "echo two > file; git stash -qu; git stash pop -q; git add -A; git commit -qm two
        git clean -fdq; git ls-files";
    assert_eq!(rig.inside(script).run().ok(), "file");
    assert_eq!(rig.read("a b/.env"), secret());
}

#[test]
fn tools_and_other_checkouts_get_the_same() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(repository(Rig::new()));
    rig.write(".env", secret());
    rig.write("~/other/.env", secret());
    rig.outside("git init -q ~/other").run().ok();
    let mut session = rig.airlock(["run", "--allow-read", "../other", "--", "bash", "-ec"]);
    session.arg("sh2 'cat .env'; cat ../other/.env").env("T", "value");
    assert_eq!(session.run().ok(), "");

    rig.write(".env.local", secret());
    assert!(rig.daemon("start").run().stderr.contains(".env.local"));
    rig.write(".env.later", secret());
    assert_eq!(rig.agent("sh2 'cat .env .env.local .env.later'").run().ok(), "");
}

#[test]
fn landlock_refuses_what_it_cannot_hide() {
    require!(LANDLOCK);
    let rig = repository(Rig::new().on("landlock"));
    rig.write(".env.empty", "\n");
    rig.inside("true").run().ok();
    rig.write("api/.env", secret());
    let ran = rig.inside("cat api/.env").run();
    assert!(ran.refused("confine-unavailable").contains(r#"reveal = ["api/.env"]"#), "{ran:?}");
    rig.approve("agent.filesystem.reveal = ['api/.env']");
    assert_eq!(rig.inside("cat api/.env").run().stdout, secret());
}
