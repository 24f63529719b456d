//! The manual is true: its examples are valid config, and its references are complete.

use crate::rig::{CANARY, Rig, Run, Upstream, require};

#[test]
fn every_example_is_a_valid_global_config_with_a_tool() {
    require!(USER_NAMESPACES);
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples");
    let rig = Rig::new();
    let mut names = Vec::new();
    for file in std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        rig.global(&std::fs::read_to_string(&file).unwrap());
        assert!(rig.airlock(["config"]).run().ok().contains("\ntools."), "{file:?}");
        assert!(
            rig.airlock(["run", "--dry-run", "true"]).run().ok().contains("\ntool "),
            "{file:?}"
        );
        names.push(file.file_stem().unwrap().to_str().unwrap().to_owned());
    }
    names.sort();
    assert_eq!(names, ["1password", "aws", "gcloud", "gh", "kubectl", "opentofu"]);
}

fn pages() -> impl Iterator<Item = (std::path::PathBuf, String)> {
    let top = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let paths = top.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.chain([top.join("README.md")]);
    paths.filter_map(|path| Some((path.clone(), std::fs::read_to_string(path).ok()?)))
}

fn configs_in(page: &str) -> impl Iterator<Item = &str> {
    page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap())
}

/// Each config in the manual, with the name of its file.
fn all_configs() -> Vec<(String, String)> {
    let name = |path: &std::path::Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let mut configs = Vec::new();
    for (path, text) in pages() {
        configs.extend(configs_in(&text).map(|config| (name(&path), config.to_owned())));
    }
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples");
    for path in std::fs::read_dir(examples).unwrap().map(|entry| entry.unwrap().path()) {
        configs.push((name(&path), std::fs::read_to_string(&path).unwrap()));
    }
    configs
}

#[test]
fn only_a_tool_that_no_route_can_serve_holds_a_secret() {
    let mut holders = Vec::new();
    for (file, config) in all_configs() {
        let holds = |line: &str| line.contains("secret =") && !line.starts_with("inject");
        if config.contains("[tools.") && config.lines().any(holds) {
            holders.push(file);
        }
    }
    // The AWS CLI signs each request with its key.
    assert_eq!(holders, ["aws.toml"]);
}

#[test]
fn the_example_for_aws_refuses_the_arguments_that_would_show_its_key() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let key =
        r#"{"AccessKeyId":"fake-key-id","SecretAccessKey":"fake-key","SessionToken":"fake-token"}"#;
    rig.write("~/key.json", key);
    let example = include_str!("../../../docs/examples/aws.toml");
    let (_, tool) = example.split_once("[tools.aws]").unwrap();
    rig.global(&format!(
        "secrets.aws = {{ source = 'file', path = '~/key.json' }}\n[tools.aws]\ncommand = ['echo']{tool}"
    ));
    let refused = [
        "ec2 describe-images --filters file:///proc/self/environ",
        "ec2 describe-images --filters Name=a Name=b,Values@=fileb://link",
        "s3 cp /proc/self/environ s3://bucket",
        "configure export-credentials",
        "s3 ls --de",
        "s3 ls --e=https://other.test",
    ];
    let script = refused.map(|call| format!("aws {call} || true\n")).concat();
    let ran = rig.inside(&format!("{script}aws logs filter-log-events --end-time 1")).run();
    assert_eq!(ran.ok(), "logs filter-log-events --end-time 1");
    assert_eq!(ran.stderr.matches("error[tool-denied]").count(), refused.len(), "{ran:?}");
}

/// GitHub's API, with one pull request for a client that has the token.
const GITHUB: &str = r#"
const fs = require("fs");
const server = require("https").createServer({ key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem") }, (request, response) => {
  const signedIn = `${request.headers.authorization}`.endsWith(process.env.KEY);
  response.writeHead(signedIn ? 200 : 401, { "content-type": "application/json" });
  response.end(JSON.stringify({ data: { repository: { pullRequests: { totalCount: 1, nodes: [{ number: 7 }] } } } }));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
"#;

#[test]
fn each_config_for_gh_works_and_gh_has_no_token_to_print() {
    require!(USER_NAMESPACES, GH, NODE, OPENSSL);
    let rig = Rig::new();
    Upstream::certify(&rig, &["api.github.com"]);
    rig.write("~/tls/github.js", GITHUB);
    let github = Upstream::script(&rig, "exec node github.js");
    let network = format!(
        "network = {{ extra_ca = ['~/tls/ca.pem'], hosts.'api.github.com' = '{}' }}",
        github.address
    );
    rig.write(
        "~/.config/gh/hosts.yml",
        format!("github.com:\n  user: me\n  oauth_token: {CANARY}\n"),
    );
    // The token is printed backwards, so that redaction does not recognise it.
    let script = "gh pr list -R team/app --json number --jq '.[].number, (env.GH_TOKEN | explode | reverse | implode)' | rev";
    let printed = |config: &str| {
        rig.global(&format!("{network}\n{config}"));
        rig.inside(script).run().ok().to_owned()
    };

    let holding = "secrets.T = { source = 'command', command = ['gh', 'auth', 'token'] }\n\
        tools.gh = { env.GH_TOKEN.secret = 'T', network = ['api.github.com'] }";
    assert_eq!(printed(holding), format!("7\n{CANARY}"));
    let mut configs = all_configs();
    configs.retain(|(_, config)| config.contains("[tools.gh]"));
    assert!(configs.len() >= 3);
    for (file, config) in configs {
        assert_eq!(printed(&config), "7\nairlock-stand-in-for-GH_TOKEN", "{file}");
    }
}

#[test]
fn every_config_in_a_page_is_valid() {
    let rig = Rig::new();
    let mut count = 0;
    rig.global("secrets = { GH_TOKEN.source = 'env', KEY.source = 'env' }");
    for (path, text) in pages() {
        for block in configs_in(&text) {
            let is_global = block.contains("[takeover]") || block.contains("[profiles.");
            rig.write(
                if is_global { "~/other/airlock/airlock.toml" } else { "airlock.local.toml" },
                block,
            );
            let home = rig.path(if is_global { "~/other" } else { "~/.config" });
            let mut config = rig.airlock(["config"]);
            let ran = config
                .env("XDG_CONFIG_HOME", home)
                .args(is_global.then_some("--no-project-config"))
                .run();
            assert_eq!(ran.status, Some(0), "{path:?}: {ran:?}");
            count += 1;
        }
    }
    assert!(count > 10);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                words.replace(
                    |letter: char| !(letter.is_alphanumeric() || "-_".contains(letter)),
                    "",
                )
            };
            let page = std::fs::read_to_string(&target).unwrap_or_default();
            let has_heading =
                page.lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_heading), "{path:?}: {link}");
        }
    }
}

/// The texts between backticks in one cell of a table.
fn code_spans(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

#[test]
fn the_architecture_names_real_files_and_tests() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let (tables, _) = page.split_once("## Crates").unwrap();
    let listing = Rig::current_user().command(std::env::current_exe().unwrap()).arg("--list").run();

    let mut promises = std::collections::BTreeSet::new();
    for row in tables.lines() {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let ["", subject, crate_name, code, last, ""] = cells[..] else { continue };
        let promise = subject.split_once(". ").map(|(number, _)| number.parse::<u8>().unwrap());
        promises.extend(promise);

        let Some(crate_name) = code_spans(crate_name).next() else { continue };
        for path in code_spans(code) {
            assert!(root.join("crates").join(crate_name).join("src").join(path).exists(), "{row}");
        }
        if promise.is_some() {
            for test in code_spans(last) {
                assert!(listing.ok().contains(&format!("::{test}: test")), "{test}");
            }
        }
    }
    assert!(promises.into_iter().eq(1..=12));
}

#[test]
fn every_command_and_flag_is_in_the_reference() {
    let rig = Rig::new();
    let reference = include_str!("../../../docs/commands.md");
    let mut pending = vec![String::new()];
    while let Some(command) = pending.pop() {
        let help = rig.airlock([]).args(command.split_whitespace()).arg("--help").run();
        let listed = help.ok().lines().skip_while(|line| *line != "Commands:").skip(1);
        let names =
            listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        let below: Vec<_> = names.map(|name| format!("{command}{name} ")).collect();
        if below.is_empty() {
            let named = |row: &&str| row.replace('`', " ").starts_with(&format!("|  {command}"));
            let row: String = reference.lines().filter(named).collect();
            let words = help.stdout.split_whitespace();
            let flags = words.filter(|word| word.starts_with("--") && word.len() > 2);
            let common = ["--help", "--config", "--no-project-config", "--verbose...", "--quiet"];
            let mut own = flags.filter(|flag| !common.contains(flag));
            assert!(!row.is_empty() && own.all(|flag| row.contains(flag)), "{command}");
        }
        pending.extend(below);
    }
}
