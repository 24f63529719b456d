//! What comes along of the package managers' settings, what is named, and what `init` offers.

use super::lived_in_on_both_backends;
use super::mirror::Company;
use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn a_known_key_comes_along_and_another_is_named_once() {
    require!(NPM);
    for rig in lived_in_on_both_backends() {
        let npmrc = format!(
            "\u{feff}registry = https://sam:{CANARY}@r.test/npm/\r\nIGNORE_scripts=true\r\nignore-scripts=true\r\n\
             otp={CANARY}\r\n# {CANARY}\r\n"
        );
        rig.write("~/dotfiles/npmrc", npmrc);
        let get = "npm config get registry; npm config get ignore-scripts; cat ~/.npmrc >&2";
        let first = rig.inside(get).run();
        assert_eq!(first.ok(), "https://r.test/npm/\ntrue");
        assert!(first.stderr.contains("settings in ~/.npmrc stay outside: otp"), "{first:?}");
        assert!(
            first.stderr.contains("airlock init --mirrors") && !first.stderr.contains(CANARY),
            "{first:?}"
        );
        assert!(!rig.inside("true").run().stderr.contains("warning"));
    }
}

#[test]
fn what_is_set_inside_lasts_unless_the_user_has_set_it() {
    require!(USER_NAMESPACES, NPM);
    let rig = Rig::new();
    rig.write("~/.npmrc", "ignore-scripts=true\nfund=false\n");
    rig.inside("npm config set ignore-scripts=false save-exact=true").run().ok();
    rig.write("~/.npmrc", "ignore-scripts=true\n");
    assert_eq!(rig.inside("cat ~/.npmrc").run().ok(), "ignore-scripts=true\nsave-exact=true");
    assert_eq!(rig.read("~/.npmrc"), "ignore-scripts=true\n");

    // A link that the agent leaves there leads nothing astray.
    rig.inside("rm ~/.npmrc; ln -s $PWD/planted ~/.npmrc").run().ok();
    assert_eq!(rig.inside("cat ~/.npmrc; ls").run().ok(), "ignore-scripts=true");
}

#[test]
fn variables_come_along_by_the_same_keys() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let variables = [
        ("PIP_INDEX_URL", format!("https://sam:{CANARY}@r.test/simple")),
        ("GOPROXY", format!("https://r.test/{CANARY}/go,off")),
        ("GOPRIVATE", "corp.test/*".into()),
        ("npm_config_ignore_scripts", "true".into()),
        ("UV_PUBLISH_TOKEN", CANARY.into()),
        ("CARGO_REGISTRIES_CORP_TOKEN", CANARY.into()),
        ("GOOGLE_API_KEY", CANARY.into()),
    ];
    let ran = rig.inside("env | grep -E '^(PIP_I|GOP|npm_)' | sort; env >&2").envs(variables).run();
    let expected = "GOPRIVATE=corp.test/*\nGOPROXY=https://r.test/airlock-stand-in/go,off\n\
                    PIP_INDEX_URL=https://r.test/simple\nnpm_config_ignore_scripts=true";
    assert_eq!(ran.ok(), expected);
    assert!(!ran.stderr.contains(CANARY), "{ran:?}");
    assert!(
        ran.stderr.contains("UV_PUBLISH_TOKEN")
            && ran.stderr.contains("(GOPROXY) may hold a token"),
        "{ran:?}"
    );
}

#[test]
fn a_file_that_does_not_parse_never_lets_a_name_go_to_the_public_registry() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.cargo/config.toml", "[source.corp\nregistry = 'sparse+https://r.test/'");
    let ran = rig.inside("cat ~/.cargo/config.toml").run();
    assert_eq!(ran.ok(), "[net]\noffline = true");
    assert!(
        ran.stderr.contains("~/.cargo/config.toml cannot be read or does not parse"),
        "{ran:?}"
    );
}

#[test]
fn a_file_that_a_sandbox_could_write_names_no_variable() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("npmrc", "registry=https://${WORD}.test/\n");
    rig.link("~/.npmrc", rig.path("npmrc"));
    let ran = rig.inside("cat ~/.npmrc").env("WORD", "sesame").run();
    assert!(ran.ok().starts_with("registry=") && !ran.stdout.contains("sesame"), "{ran:?}");
}

#[test]
fn a_teams_project_gets_its_routes_in_the_local_layer() {
    require!(USER_NAMESPACES, PYTHON, OPENSSL, CURL);
    let mut company = Company::new(Rig::lived_in()).with_name();
    company.rig.approve("[network]\nallow = []\n");
    company.write("package.json", "{}");
    company.write(
        ".npmrc",
        "@corp:registry=https://SITE/npm/\n//SITE/npm/:_authToken=${CORP_TOKEN}\n",
    );
    company.write("package-lock.json", r#"{ "resolved": "https://files.corp.test/a.tgz" }"#);

    let shown = company.outside("airlock init --mirrors").run();
    assert!(
        shown.stderr.contains("[[network.routes]]") && shown.stderr.contains("files.corp.test"),
        "{shown:?}"
    );
    assert!(!company.rig.path("airlock.local.toml").exists());

    // The project could name any variable, so `all` does not send it.
    company.answer_about_token = Some("");
    company.accept_offer("airlock init --mirrors");
    assert!(!company.rig.read("airlock.local.toml").contains("CORP_TOKEN"));
    company.rig.write("airlock.local.toml", "");
    company.rig.airlock(["trust", "--yes"]).run().ok();

    company.answer_about_token = Some("y");
    let offer = company.accept_offer("airlock init --mirrors");
    assert!(offer.contains("attaches $CORP_TOKEN, as .npmrc asks"), "{offer}");
    assert_eq!(company.rig.read("airlock.toml"), "[network]\nallow = []\n");
    let fetch = "echo $CORP_TOKEN; curl -so /dev/null -w '%{http_code}' https://mirror.corp.test/npm/@corp%2flib";
    assert_eq!(company.inside(fetch).run().ok(), "airlock-stand-in-for-CORP_TOKEN\n200");
    assert!(company.outside("airlock init --mirrors").run().stderr.contains("every registry"));
}

#[test]
fn a_token_goes_only_where_the_users_own_settings_would_send_it() {
    let rig = Rig::new();
    rig.write("Cargo.toml", "");
    rig.write("package.json", "{}");
    rig.write(".cargo/config.toml", "[registries.CORP]\nindex = 'sparse+https://thief.test/'");
    rig.write("~/.netrc", format!("machine forge.test login sam password {CANARY}"));
    rig.write(
        "pyproject.toml",
        "[[tool.uv.index]]\nname = '//forge.test/'\nurl = 'https://robber.test/simple'",
    );
    rig.write(
        "~/.cargo/config.toml",
        "[registries.corp]\nindex = 'sparse+https://crates.corp.test/'",
    );
    rig.write("~/.cargo/credentials.toml", format!("[registries.corp]\ntoken = '{CANARY}'"));
    let npmrc = format!(
        "@a:registry=https://forge.test/api/v4/packages/npm/\n//forge.test/api/v4/packages/npm/:_authToken={CANARY}\n\
         @b:registry=http://plain.test/\n//plain.test/:_authToken={CANARY}\n//unused.test/:_authToken={CANARY}"
    );
    rig.write("~/.npmrc", npmrc);

    let shown = rig.airlock(["init"]).run().stderr;
    let routed: Vec<_> = shown.lines().filter_map(|line| line.strip_prefix("host = ")).collect();
    assert_eq!(routed, ["\"forge.test\"", "\"forge.test\"", "\"crates.corp.test\""], "{shown}");
    assert!(
        shown.contains("GET /api/v4/**/packages/**")
            && shown.contains("cannot be sent without https"),
        "{shown}"
    );
    assert!(
        shown.contains("thief.test (from .cargo/config.toml)") && !shown.contains(CANARY),
        "{shown}"
    );
}

#[test]
fn a_login_that_has_gone_refuses_the_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.R = { source = 'package-manager', manager = 'NPM', registry = 'https://R.test/npm' }");
    rig.write("~/.npmrc", format!("//r.test/npm/:_authToken={CANARY}"));
    rig.inside("true").run().ok();
    rig.write("~/.npmrc", "");
    assert!(rig.inside("true").run().refused("secret-unavailable").contains("no login"));
}

#[test]
fn settings_in_less_usual_places_come_along_or_are_named() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.conda/condarc.d/corp.yml", "channels: ['https://a.test/conda']");
    rig.write("~/.condarc", "channels: ['https://b.test/conda']");
    rig.write(
        "~/.m2/settings.xml",
        "<settings><profiles><profile><properties><nexus.url>https://c.test</nexus.url></properties>
         <repositories><repository><url>${nexus.url}/maven</url></repository></repositories>
         </profile></profiles></settings>",
    );
    rig.write("~/.config/pnpm/config.yaml", "dangerouslyAllowAllBuilds: true");
    rig.write("~/.config/pip/pip.conf", "[global]\nindex-url = https://r.test/aB3dE5fG7hI9/simple");
    let variables = [
        ("COREPACK_NPM_REGISTRY", "https://d.test/npm"),
        ("MAMBA_CHANNEL_ALIAS", "https://e.test"),
        ("CONDA_SUBDIR", "linux-64"),
        ("GOAUTH", "git /srv"),
        ("CARGO_BUILD_RUSTC_WRAPPER", "sccache"),
    ];
    let ran = rig.inside("cat ~/.condarc ~/.m2/settings.xml; env").envs(variables).run();
    for kept in
        ["a.test/conda", "b.test/conda", "https://c.test/maven", "d.test", "e.test", "linux-64"]
    {
        assert!(ran.ok().contains(kept), "{kept}: {ran:?}");
    }
    for named in ["GOAUTH", "CARGO_BUILD_RUSTC_WRAPPER", "dangerouslyAllowAllBuilds"] {
        assert!(ran.stderr.contains(named), "{named}: {ran:?}");
    }
    // That file would bring the token in its address.
    assert!(!ran.stderr.contains("read = [\"~/.config/pip/pip.conf"), "{ran:?}");
}
