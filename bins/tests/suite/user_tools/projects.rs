//! What the host has left in a project, or beside it, works inside.

use super::lived_in_on_both_backends;
use super::packages::install_pnpm;
use crate::rig::{CANARY, Rig, Run, link_or_copy, node_modules, require};

#[test]
fn pnpm_accepts_what_the_host_installed_wherever_its_store_is() {
    require!(NODE, PACKAGE_MANAGERS);
    let rigs = lived_in_on_both_backends().chain([Rig::lived_in()]);
    for (rig, release) in rigs.zip([10, 12, 12]) {
        install_pnpm(&rig, release);
        let store =
            if release == 10 { rig.path("~/stores/pnpm") } else { rig.base.join("disk/pnpm") };
        rig.write("package.json", "{}");
        let pack = "for name in one two; do
            mkdir package; echo \"{ \\\"name\\\": \\\"$name\\\", \\\"version\\\": \\\"1.0.0\\\" }\" > package/package.json
            tar czf $name.tgz package; rm -r package; done";
        let pnpm = "pnpm --config.offline=true --config.update-notifier=false";
        let store = format!("--store-dir {}", store.display());
        rig.outside(&format!("{pack}; {pnpm} {store} add ./one.tgz; touch node_modules/kept"))
            .run()
            .ok();

        let check = "ls node_modules | xargs";
        let inside =
            rig.inside(&format!("{pnpm} install >&2; {pnpm} add ./two.tgz >&2; {check}")).run();
        assert_eq!(inside.ok(), "kept one two");
        let outside = rig.outside(&format!("{pnpm} {store} remove two >&2; {check}")).run();
        assert_eq!(outside.ok(), "kept one");
    }
}

/// Installs a Python that is not on `PATH`, with a secret beside it. Returns its program.
fn install_python(rig: &Rig, name: &str) -> String {
    let install = format!(
        "mkdir -p ~/{name}/bin ~/{name}/lib; cd ~/{name}; echo {CANARY} > notes.txt
        version=$(basename $(realpath /usr/bin/python3)); cp /usr/bin/$version bin/; ln -s $version bin/python3
        mkdir lib/$version; cp -s /usr/lib/$version/*.py lib/$version/
        for part in /usr/lib/$version/*/; do ln -s $part lib/$version/; done; echo $PWD/bin/python3"
    );
    rig.outside(&install).run().ok().to_owned()
}

#[test]
fn an_environment_whose_python_is_not_on_path_runs_and_an_agents_link_opens_nothing() {
    require!(PYTHON_VENV);
    for rig in lived_in_on_both_backends() {
        let python = install_python(&rig, "pythons/own");
        let other = install_python(&rig, "pythons/other");
        rig.inside("true").run().ok();
        rig.outside(&format!("{python} -m venv --without-pip .venv")).run().ok();

        let run = ".venv/bin/python -c 'import sys; print(sys.base_prefix)'";
        assert_eq!(rig.inside(run).run().ok(), rig.outside(run).run().ok());
        let notes = format!("cat {}", rig.path("~/pythons/own/notes.txt").display());
        rig.assert_denied(
            &notes,
            if rig.has_mounts() { "No such file" } else { "Permission denied" },
        );

        rig.inside(&format!("ln -sf {other} .venv/bin/python3; ln -sf {other} .venv/bin/python"))
            .run()
            .ok();
        rig.outside(run).run().ok();
        let ran = rig.inside(&format!("! head -c1 {other}")).run();
        assert!(
            ran.ok().is_empty() && ran.stderr.contains("a session may have made that link"),
            "{ran:?}"
        );

        // What the user once chose still holds when the agent makes the environment again.
        rig.inside(&format!("ln -sf {python} .venv/bin/python")).run().ok();
        rig.inside(run).run().ok();
    }
}

#[test]
fn an_environment_runs_under_any_name_and_in_a_package() {
    require!(USER_NAMESPACES, PYTHON_VENV);
    let rig = Rig::new();
    for (index, path) in [".venv311", "backend/env", "services/api/.venv"].iter().enumerate() {
        let python = install_python(&rig, &format!("pythons/own{index}"));
        rig.outside(&format!("{python} -m venv --without-pip {path}")).run().ok();
        assert_eq!(rig.inside(&format!("{path}/bin/python -c 'print(1)'")).run().ok(), "1");
    }
}

#[test]
fn an_agents_link_opens_nothing_after_the_users_git_has_written_it() {
    require!(USER_NAMESPACES, PYTHON_VENV);
    let rig = Rig::lived_in();
    let python = install_python(&rig, "pythons/other");
    let plant = format!(
        "git checkout -qb work; mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s {python} .venv/bin/python
        git add -f .venv; git commit -qm planted; git checkout -q -"
    );
    rig.inside(&plant).run().ok();
    rig.outside("git merge -q work; head -c1 .venv/bin/python").run().ok();
    let ran = rig.inside(&format!("! head -c1 {python}")).run();
    assert!(ran.ok().is_empty() && ran.stderr.contains("may have made that link"), "{ran:?}");
}

#[test]
fn playwright_finds_the_hosts_browsers_and_not_its_profiles() {
    require!(NODE, PACKAGE_MANAGERS);
    for rig in lived_in_on_both_backends() {
        link_or_copy(
            &node_modules("managers").join("playwright-core"),
            &rig.mkdir("~/.local/lib/node_modules"),
        );
        let package = rig.path("~/.local/lib/node_modules/playwright-core");
        let find =
            format!("node -p \"require('{}').chromium.executablePath()\"", package.display());
        let browser = rig.script(rig.outside(&find).run().ok(), "echo browser");
        rig.write(browser.ancestors().nth(2).unwrap().join("INSTALLATION_COMPLETE"), "");
        rig.write("~/.cache/ms-playwright/mcp-chrome/Cookies", CANARY);

        let ran = rig
            .inside(&format!("\"$({find})\"; ! cat ~/.cache/ms-playwright/mcp-chrome/Cookies"))
            .run();
        assert_eq!(ran.ok(), "browser");
        // An agent's home shares its caches with the others.
        rig.script("~/bin/aider", &format!("\"$({find})\""));
        assert_eq!(rig.airlock(["run", "--", "aider"]).run().ok(), "browser");
    }
}

#[test]
fn a_package_of_a_workspace_says_that_the_root_is_out_of_reach() {
    require!(USER_NAMESPACES);
    for (root_file, text, manifest) in [
        ("pnpm-workspace.yaml", "packages: ['*']", "package.json"),
        ("Cargo.toml", "[workspace]\nmembers = ['*']", "Cargo.toml"),
        ("go.work", "use ./api", "go.mod"),
    ] {
        let rig = Rig::new();
        rig.write(root_file, text);
        rig.write(format!("api/{manifest}"), "");
        rig.write("api/airlock.toml", "");
        let run = |flags: &str| {
            rig.outside(&format!(
                "cd api; airlock trust --yes 2> /dev/null; airlock run {flags} true"
            ))
            .run()
        };
        assert_eq!(run("--allow-read ..").stderr, "");
        let told = run("").stderr;
        assert!(told.contains("workspace at ~/project") && told.contains(root_file), "{told}");
    }
}

#[test]
fn a_launch_works_after_init_on_either_backend() {
    for rig in lived_in_on_both_backends() {
        rig.write(".env", "PORT=3000\n");
        rig.write(".pypirc", "[distutils]\n");
        rig.outside("git add -f .env .pypirc; airlock init; airlock trust --yes").run().ok();
        assert_eq!(rig.inside("echo started").run().ok(), "started");
    }
}
