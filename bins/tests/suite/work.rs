//! Ordinary work needs no config.

use crate::rig::{CANARY, Rig, Run, developer_output, link_or_copy, require, uv_program};

#[test]
fn git_commits_as_the_user_without_their_credentials() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let config = format!(
            "[user]\nname = \"A \\\"B\\\" #C\"\nemail = home@example.test\n[commit]\ngpgsign = true\n\
             [http]\nextraHeader = Authorization: {CANARY}\n[core]\nexcludesFile = ~/.ignored\n\
             [includeIf \"gitdir:~/project/\"]\npath = work.inc\n"
        );
        rig.write("~/.gitconfig", config.replace(".ignored", ".gitignore_global"));
        rig.write("~/work.inc", "[user]\nemail = work@example.test");
        rig.write("~/.gitignore_global", "*.swp\n");
        rig.outside("git init -q; touch a a.swp").run().ok();
        let ran = rig
            .inside("git add -A; git commit -qm one; git config --global a.b c; git config -l")
            .run();
        assert!(ran.ok().contains("a.b=c") && !ran.stdout.contains(CANARY), "{ran:?}");
        let log = rig.outside("git log --format='%an <%ae>' --name-only").run();
        assert_eq!(log.ok(), "A \"B\" #C <work@example.test>\n\na");
        // From a subdirectory, the whole repository is still the project.
        let below = rig.mkdir("below");
        rig.inside("git commit -q --allow-empty -m two").current_dir(below).run().ok();
    }
}

#[test]
fn temporary_files_devices_and_terminals_work() {
    require!(USER_NAMESPACES, PYTHON);
    let script = r#"
        echo a > "$(mktemp)"; rmdir "$(mktemp -d)"; echo b > /tmp/x; cat /tmp/x; touch /var/tmp/x
        cat <<EOF
heredoc
EOF
        echo stdout > /dev/stdout; echo stderr > /dev/stderr; cat <(echo substitution)
        echo shm > /dev/shm/x; cat /dev/shm/x; head -c1 /dev/urandom > /dev/null
        python3 -c 'import os, pty; print(os.ttyname(pty.openpty()[1]))'
        whoami > /dev/null; getent hosts "$(hostname)" localhost > /dev/null"#;
    for rig in Rig::both() {
        let ran = rig.inside(script).run();
        assert_eq!(ran.ok(), "b\nheredoc\nstdout\nsubstitution\nshm\n/dev/pts/0");
        assert_eq!(ran.stderr, "stderr\n");
    }
}

#[test]
fn c_builds_with_make() {
    require!(USER_NAMESPACES, MAKE);
    for rig in Rig::both() {
        rig.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"from C\"); }");
        assert_eq!(rig.inside("make -s -j2 hello; ./hello").run().ok(), "from C");
    }
}

#[test]
fn python_makes_a_venv_installs_into_it_and_uses_multiprocessing() {
    require!(USER_NAMESPACES, PYTHON_VENV);
    let wheel = "import zipfile
with zipfile.ZipFile('demo-1-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('demo.py', 'NUMBERS = [-1, -2]')
    wheel.writestr('demo-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1')
    wheel.writestr('demo-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true')
    wheel.writestr('demo-1.dist-info/RECORD', '')";
    let script = "python3 wheel.py; python3 -m venv .venv; .venv/bin/pip -q install --no-index *.whl
        .venv/bin/python -c 'import demo, multiprocessing as m; print(m.Pool(2).map(abs, demo.NUMBERS))'";
    for rig in Rig::both() {
        rig.write("wheel.py", wheel);
        assert_eq!(rig.inside(script).run().ok(), "[1, 2]");
    }
}

#[test]
fn uv_runs_a_project_and_keeps_its_cache_private() {
    require!(USER_NAMESPACES, PYTHON, UV);
    let rig = Rig::new();
    link_or_copy(&uv_program(), &rig.mkdir("~/.local/bin"));
    let path = format!("{}/.local/bin:{}", rig.home.display(), rig.search_path());
    let script = "uv -q --offline venv; uv -q --offline run --no-project python -c 'print(1)'";
    assert_eq!(rig.inside(script).env("PATH", path).run().ok(), "1");
    rig.inside("test -d ~/.cache/uv").run().ok();
    assert!(!rig.path("~/.cache").exists());
}

const CARGO_BUILD: &str =
    "cargo init -q --name hello; echo '[workspace]' >> Cargo.toml; cargo run -q";

#[test]
fn cargo_builds_through_the_users_own_rustup() {
    require!(USER_NAMESPACES, RUSTUP);
    let rig = Rig::current_user();
    let mut command = rig.inside(CARGO_BUILD);
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command.env("RUSTUP_HOME", developer_output("rustup show home"));
    assert_eq!(command.run().ok(), "Hello, world!");
}

#[test]
fn cargo_builds_for_an_ordinary_user() {
    require!(USER_NAMESPACES, RUSTUP);
    let rig = Rig::new();
    let toolchain = rig.install_rust();
    let path = format!("{}/bin:{}", toolchain.display(), rig.search_path());
    assert_eq!(rig.inside(CARGO_BUILD).env("PATH", path).run().ok(), "Hello, world!");
    assert!(!rig.path("~/.cargo").exists());
}

#[test]
fn npm_installs_and_its_cache_is_warm_next_time() {
    require!(USER_NAMESPACES, NODE, NPM);
    let rig = Rig::new();
    rig.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0", "main": "index.js"}"#);
    rig.write("dep/index.js", "console.log('from npm')");
    rig.write("package.json", "{}");
    let install =
        "npm -s pack ./dep > /dev/null; npm -s --offline --no-audit install ./dep-1.0.0.tgz";
    assert_eq!(
        rig.inside(&format!("{install}; node -e 'require(\"dep\")'")).run().ok(),
        "from npm"
    );
    rig.inside("test -n \"$(ls ~/.npm/_cacache/content-v2)\"").run().ok();
    assert!(!rig.path("~/.npm").exists());
}

#[test]
fn go_builds_and_its_cache_is_warm_next_time() {
    require!(USER_NAMESPACES, GO);
    let rig = Rig::new();
    rig.write("go.mod", "module hello\ngo 1.19\n");
    rig.write("main.go", "package main\nfunc main() { println(\"from Go\") }");
    let build =
        || rig.inside("rm -f hello; go build -buildvcs=false -x . 2>&1; ./hello 2>&1").run();
    let first = build();
    let second = build();
    assert!(first.ok().contains("/compile ") && first.ok().ends_with("from Go"), "{first:?}");
    assert!(!second.ok().contains("/compile "), "{second:?}");
    assert!(!rig.path("~/.cache").exists() && !rig.path("~/go").exists());
}

#[test]
fn installs_work_although_their_usual_place_is_the_hosts() {
    require!(USER_NAMESPACES, NODE, NPM);
    let rig = Rig::new();
    rig.write("package.json", r#"{"name": "hello", "version": "1.0.0", "bin": "hello.js"}"#);
    rig.script("hello.js", "#!/usr/bin/env node\nconsole.log('installed')");
    rig.inside("npm -s --offline install -g .").run().ok();
    // It is found even in a login shell, which resets PATH.
    assert_eq!(rig.airlock(["run", "--", "bash", "-lc", "hello"]).run().ok(), "installed");
}

#[test]
fn git_keeps_its_large_file_filter() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.gitconfig", "[filter \"lfs\"]\nclean = git-lfs clean -- %f");
    assert_eq!(rig.inside("git config filter.lfs.required").run().ok(), "true");
}

#[test]
fn git_knows_the_user_wherever_a_link_to_their_config_leads() {
    require!(USER_NAMESPACES, LANDLOCK);
    for backend in ["auto", "landlock"] {
        for directory in ["~/dotfiles/git", "~/project/git"] {
            let rig = Rig::new().on(backend);
            rig.write(format!("{directory}/config"), "[user]\nname = Linked\nemail = a@a.test");
            rig.write(format!("{directory}/ignore"), "*.swp\n");
            rig.link("~/.config/git", rig.path(directory));
            rig.outside("git init -q; touch a.swp").run().ok();
            let ran = rig.inside("git config user.name; git check-ignore a.swp").run();
            assert_eq!((ran.ok(), &*ran.stderr), ("Linked\na.swp", ""), "{backend} {directory}");
        }
    }
}
