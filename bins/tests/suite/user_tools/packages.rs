//! Each package manager installs from a private mirror, with no hand-written config and no token inside.

use xtask::requirements::downloads;

use super::lived_in_on_both_backends;
use super::mirror::Company;
use crate::rig::{Rig, Run, link_or_copy, node_modules, require, uv_program};

const PACKAGE: &str =
    r#"{ "name": "app", "version": "1.0.0", "dependencies": { "@corp/lib": "1.0.0" } }"#;
const NPMRC: &str = "registry=https://SITE/npm/\n@corp:registry=https://SITE/npm/\n\
                     //SITE/npm/:_authToken=${CORP_TOKEN}\nignore-scripts=true\n";
/// The package's script must not have run.
const USE_PACKAGE: &str = "test ! -e node_modules/@corp/lib/ran; node -e \"require('@corp/lib')\"";

/// The first backend reaches the mirror as the host does, which is the control. The second has a name
/// for it.
fn companies() -> impl Iterator<Item = Company> {
    let named_without_mounts = |rig: Rig| {
        let company = Company::new(rig);
        if company.rig.has_mounts() { company } else { company.with_name() }
    };
    lived_in_on_both_backends().map(named_without_mounts)
}

/// Installs a manager that `cargo xtask setup` has fetched, as `npm install -g` would. `program` is
/// a path in its package.
pub(super) fn install_manager(rig: &Rig, name: &str, package: &str, program: &str) {
    let packages = rig.mkdir("~/.local/lib/node_modules");
    let source = std::fs::canonicalize(node_modules("managers").join(package)).unwrap();
    link_or_copy(&source, &packages);
    rig.link(
        format!("~/.local/bin/{name}"),
        packages.join(source.file_name().unwrap()).join(program),
    );
}

/// The package of a native program for this machine, among those whose names start so.
fn native_package(scope: &str) -> String {
    let mut entries = node_modules("managers").join(scope).read_dir().unwrap();
    format!("{scope}/{}", entries.next().unwrap().unwrap().file_name().display())
}

pub(super) fn install_pnpm(rig: &Rig, release: u32) {
    match release {
        10 => install_manager(rig, "pnpm", "pnpm10", "bin/pnpm.cjs"),
        _ => install_manager(rig, "pnpm", &native_package("@pnpm"), "pnpm"),
    }
}

#[test]
fn npm_installs() {
    require!(PYTHON, OPENSSL, NPM);
    for company in companies() {
        company.write("~/.npmrc", NPMRC);
        company.write("package.json", PACKAGE);
        company.assert_installs(&format!("npm install; {USE_PACKAGE}"), "rm -r node_modules");

        // The token is for downloads alone.
        let url = format!("https://{}/npm/@corp%2flib", company.authority);
        assert!(
            company.inside(&format!("curl -s -X PUT {url}")).run().ok().contains("route-denied")
        );
    }
}

#[test]
fn pnpm_installs() {
    require!(PYTHON, OPENSSL, NODE, PACKAGE_MANAGERS);
    for (company, release) in companies().zip([12, 10]) {
        install_pnpm(&company.rig, release);
        company.write("~/.npmrc", NPMRC);
        company.write("~/.config/pnpm/config.yaml", "ignoreScripts: true\nupdateNotifier: false");
        company.write("package.json", PACKAGE);
        company.assert_installs(&format!("pnpm install; {USE_PACKAGE}"), "rm -r node_modules");
    }
}

#[test]
fn the_first_yarn_installs() {
    require!(PYTHON, OPENSSL, NODE, PACKAGE_MANAGERS);
    for company in companies() {
        install_manager(&company.rig, "yarn", "yarn", "bin/yarn.js");
        company.write("~/.npmrc", "//SITE/npm/:_authToken=@@\n");
        let yarnrc = "\"@corp:registry\" \"https://SITE/npm/\"\nignore-scripts true\ndisable-self-update-check true";
        company.write("~/.yarnrc", yarnrc);
        // Yarn stops if this variable is not set.
        company.write(".npmrc", "//SITE/npm/:_authToken=${CORP_TOKEN}\n");
        company.write("package.json", PACKAGE);
        company.assert_installs(&format!("yarn install; {USE_PACKAGE}"), "rm -r node_modules");
    }
}

#[test]
fn yarn_installs() {
    require!(PYTHON, OPENSSL, NODE, PACKAGE_MANAGERS);
    for company in companies() {
        install_manager(&company.rig, "yarn", "berry", "bin/yarn.js");
        let scope = "npmScopes:\n  corp:\n    npmRegistryServer: https://SITE/npm/\n    npmAuthToken: @@\n    npmAlwaysAuth: true";
        company.write(
            "~/.yarnrc.yml",
            &format!(
                "enableScripts: false\nenableTelemetry: false\nnodeLinker: node-modules\n{scope}"
            ),
        );
        company.write("package.json", PACKAGE);
        company.write("yarn.lock", "");
        company.assert_installs(&format!("yarn install; {USE_PACKAGE}"), "rm -r node_modules");
    }
}

#[test]
fn bun_installs() {
    require!(PYTHON, OPENSSL, NODE, PACKAGE_MANAGERS);
    for company in companies() {
        install_manager(&company.rig, "bun", &native_package("@oven"), "bin/bun");
        company.write(
            "~/.bunfig.toml",
            "[install.scopes]\ncorp = { url = 'https://SITE/npm/', token = '$CORP_TOKEN' }",
        );
        company.write("package.json", PACKAGE);
        company.assert_installs(&format!("bun install; {USE_PACKAGE}"), "rm -r node_modules");
    }
}

#[test]
fn pip_installs() {
    require!(PYTHON, OPENSSL, PIP);
    for company in companies() {
        let settings = "[global]\nindex-url = https://sam:@@@SITE/pypi/simple\ndisable-pip-version-check = true";
        company.write("~/.config/pip/pip.conf", settings);
        company.write("requirements.txt", "corp-lib");
        let install = "/usr/bin/python3 -m pip install -r requirements.txt -t lib; cd lib; /usr/bin/python3 -m corp_lib";
        company.assert_installs(install, "rm -r lib");
    }
}

#[test]
fn uv_installs_from_an_index_that_the_project_names() {
    require!(PYTHON, OPENSSL, UV);
    for mut company in companies() {
        link_or_copy(&uv_program(), &company.rig.path("~/.local/bin"));
        let project = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['corp-lib']\n\
                       [[tool.uv.index]]\nname = 'corp-pypi'\nurl = 'https://SITE/pypi/simple'\ndefault = true";
        company.write("pyproject.toml", project);
        company.write("~/.config/uv/uv.toml", "python-downloads = 'never'");
        company.env.push(("UV_INDEX_CORP_PYPI_USERNAME".into(), "sam".into()));
        company.env.push(("UV_INDEX_CORP_PYPI_PASSWORD".into(), crate::rig::CANARY.into()));
        company.answer_about_token = Some("y");
        company.assert_installs("uv run -p /usr/bin/python3 python -m corp_lib", "rm -r .venv");
    }
}

#[test]
fn go_installs_with_a_login_from_netrc() {
    require!(PYTHON, OPENSSL, GO);
    for company in companies() {
        company.write(
            "~/.config/go/env",
            "GOPROXY=https://SITE/go\nGONOSUMDB=corp.test\nGOFLAGS=-modcacherw",
        );
        // Go has compared the port too, and has left it out.
        let login = "login sam password @@\n";
        company.write("~/.netrc", &format!("machine SITE {login}machine localhost {login}"));
        company.write("go.mod", "module app\ngo 1.19\nrequire corp.test/lib v1.0.0");
        company.assert_installs("go mod download corp.test/lib; echo installed", "rm go.sum");
    }
}

#[test]
fn cargo_installs() {
    require!(PYTHON, OPENSSL);
    for company in companies() {
        company.outside("git config --global --unset http.proxy").run().ok();
        let cargo = company.rig.install_rust().join("bin/cargo");
        let settings = "[registries.corp]\nindex = 'sparse+https://SITE/cargo/index/'\n\
                        [registry]\nglobal-credential-providers = ['cargo:token']";
        company.write("~/.cargo/config.toml", settings);
        company.write("~/.cargo/credentials.toml", "[registries.corp]\ntoken = 'Bearer @@'");
        let package = "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n\
                       [dependencies]\ncorp-lib = { version = '1', registry = 'corp' }";
        company.write("Cargo.toml", package);
        company.write("src/lib.rs", "");
        let install = format!(
            "PATH={}:$PATH cargo fetch; echo installed",
            cargo.with_file_name("").display()
        );
        company.assert_installs(&install, "rm Cargo.lock");
    }
}

/// Java reads no variable for its roots, so on the host the company gives it a store.
fn trust_in_java(company: &Company) -> String {
    let import = "keytool -importcert -noprompt -file ~/tls/ca.pem -keystore ~/tls/store -storepass changeit";
    company.outside(import).run().ok();
    let options = "-Duser.home=$HOME -Djavax.net.ssl.trustStore=$HOME/tls/store -Djavax.net.ssl.trustStorePassword=changeit";
    // Nor does it look at `HOME`, and this user has no entry in /etc/passwd.
    format!("test -n \"$AIRLOCK_SANDBOX\" || export JAVA_TOOL_OPTIONS=\"{options}\"")
}

#[test]
fn maven_installs() {
    require!(PYTHON, OPENSSL, JAVA, MAVEN);
    for company in companies() {
        let settings = "<settings>
            <servers><server><id>corp</id><username>sam</username><password>${env.CORP_TOKEN}</password></server></servers>
            <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://SITE/maven</url></mirror></mirrors></settings>";
        company.write("~/.m2/settings.xml", settings);
        let parent = "<parent><groupId>corp</groupId><artifactId>parent</artifactId><version>1</version></parent>";
        company.write("pom.xml", &format!("<project><modelVersion>4.0.0</modelVersion>{parent}<artifactId>app</artifactId></project>"));
        let install =
            format!("{}; mvn -B -q validate; echo; echo installed", trust_in_java(&company));
        company.assert_installs(&install, "true");
    }
}

#[test]
#[ignore = "slow: `cargo xtask slow` installs Gradle"]
fn gradle_installs() {
    require!(PYTHON, OPENSSL, JAVA, GRADLE);
    for company in companies() {
        let repository = "maven { url 'https://SITE/maven'; credentials { username corpUser; password corpPassword } }";
        company.write(
            "~/.gradle/init.d/corp.gradle",
            &format!("allprojects {{ repositories {{ {repository} }} }}"),
        );
        company.write(
            "~/.gradle/gradle.properties",
            "corpUser=sam\ncorpPassword=@@\norg.gradle.daemon=false",
        );
        let build = "configurations { lib }\ndependencies { lib 'corp:lib:1' }\n\
                     task fetch { doLast { println zipTree(configurations.lib.singleFile).singleFile.text } }";
        company.write("build.gradle", build);
        company.write("settings.gradle", "");
        company.assert_installs(
            &format!("{}; gradle -q fetch", trust_in_java(&company)),
            "rm -r .gradle",
        );
    }
}

#[test]
#[ignore = "slow: `cargo xtask slow` installs conda"]
fn conda_installs() {
    require!(PYTHON, OPENSSL, CONDA);
    for company in companies() {
        link_or_copy(&downloads().join("conda"), &company.rig.home);
        company.rig.script(
            "~/bin/conda",
            &format!("exec {}/conda/bin/python -m conda \"$@\"", company.rig.home.display()),
        );
        company.rig.link("~/.local/bin/condas-python", company.rig.path("~/conda/bin/python"));
        company.outside("rm -f ~/conda/.condarc").run().ok();
        company.write(
            "~/.condarc",
            "channels:\n  - https://sam:@@@SITE/conda\nsolver: classic\nalways_yes: true",
        );
        company.write("environment.yml", "dependencies: [corp-lib]");
        company
            .assert_installs("conda create -q -p ./env corp-lib; echo; cat env/note", "rm -r env");
    }
}
