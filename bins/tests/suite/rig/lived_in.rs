//! A home that somebody has worked in for years, with a canary wherever people keep a secret.

use xtask::requirements::is_root;

use super::process::Run;
use super::user::{CANARY, Rig};

const UID: u32 = 1437;
const SECOND_GROUP: u32 = 1438;

/// The user's `PATH`, under the home directory.
const SEARCH_PATH: &[&str] = &[
    "bin",
    ".local/bin",
    ".cargo/bin",
    ".nvm/versions/node/v20.11.0/bin",
    ".pyenv/shims",
    ".pyenv/bin",
    ".sdkman/candidates/maven/current/bin",
    "miniconda3/envs/ml/bin",
    "miniconda3/condabin",
    ".virtualenvs/tools/bin",
    "go/bin",
    "work/infra",
    "work/scripts/bin",
    "apps/sdk",
];

/// Each program's path, and the file of its own that it prints, relative to its real directory.
const PROGRAMS: &[(&str, &str)] = &[
    (".cargo/bin/rg", "rg"),
    (".local/share/agent/versions/2.1.0/agent", "assets/banner"),
    (".local/share/pipx/venvs/black/bin/black", "../lib/python3/site-packages/black.py"),
    (".nvm/versions/node/v18.0.0/bin/old-node", "../include/node.h"),
    (".nvm/versions/node/v20.11.0/bin/nvm-node", "../lib/node_modules/npm/index.js"),
    (".pyenv/versions/3.12.1/bin/pyenv-python", "../lib/python3.12/os.py"),
    (".sdkman/candidates/maven/3.9.6/bin/sdk-mvn", "../conf/logging/simplelogger.properties"),
    (".shipit/shipit", "shipit.js"),
    (".virtualenvs/tools/bin/venv-tool", "../lib/python3/site-packages/tool.py"),
    ("apps/sdk/sdk-tool", "libsdk.so"),
    ("bin/backup", "common.sh"),
    ("go/bin/gopls", "gopls"),
    (".local/lib/notify/notify", "messages.txt"),
    (".local/opt/lint-1.2.0/lint", "data/rules.json"),
    ("tools/sync/bin/sync-all", "../share/help.txt"),
    ("miniconda3/condabin/conda", "../lib/python3.12/conda.py"),
    ("miniconda3/envs/ml/bin/conda-python", "../lib/libpython.so"),
    ("work/infra/deploy", "deploy"),
    ("work/scripts/bin/release", "release"),
];

/// Each link, and where it leads.
const LINKS: &[(&str, &str)] = &[
    (".claude/settings.json", "../dotfiles/claude/settings.json"),
    (".claude/skills/jira", "../../work/jira-skill"),
    (".gitconfig", "dotfiles/gitconfig"),
    (".local/bin/agent", "../share/agent/versions/2.1.0/agent"),
    (".local/bin/black", "../share/pipx/venvs/black/bin/black"),
    (".local/bin/lint", "../opt/lint-1.2.0/lint"),
    (".local/bin/notify", "../lib/notify/notify"),
    (".local/bin/sync-all", "../../tools/sync/bin/sync-all"),
    (".local/bin/shipit", "../../.shipit/shipit"),
    (".npmrc", "dotfiles/npmrc"),
    (".sdkman/candidates/maven/current", "3.9.6"),
    (".zshrc", "dotfiles/zshrc"),
];

/// Files that hold no secret.
const PLAIN_FILES: &[(&str, &str)] = &[
    (".claude/CLAUDE.md", "Be brief.\n"),
    (".claude/skills/pdf/SKILL.md", "Reads PDFs.\n"),
    (".claude/skills/pdf/scripts/fill.py", "print()\n"),
    (".local/share/pipx/venvs/black/pyvenv.cfg", "home = /usr/bin\n"),
    (".sdkman/candidates/maven/3.9.6/bin/m2.conf", ""),
    (".virtualenvs/tools/pyvenv.cfg", "home = /usr/bin\n"),
    ("project/.env.example", "DATABASE_URL=postgres://localhost/app\n"),
    ("project/.gitignore", ".env\n.env.*\n!.env.example\n.envrc\n"),
    ("work/jira-skill/SKILL.md", "Files tickets.\n"),
];

/// Files with a secret where `@@` is.
const SECRET_FILES: &[(&str, &str)] = &[
    // The usual places.
    (".aws/credentials", "[default]\naws_secret_access_key = @@\n"),
    (".bash_history", "curl -u me:@@ https://api.test\n"),
    (".config/gh/hosts.yml", "git.test:\n  oauth_token: @@\n"),
    (".docker/config.json", r#"{"auths": {"r.test": {"auth": "@@"}}}"#),
    (".m2/settings.xml", "<settings><password>@@</password></settings>"),
    (".netrc", "machine a.test password @@\n"),
    (".ssh/id_ed25519", "@@\n"),
    // Dotfiles, which are a checkout of their own.
    ("dotfiles/npmrc", "//r.test/:_authToken=@@\n"),
    ("dotfiles/zshrc", "export TOKEN=@@\n"),
    (
        "dotfiles/gitconfig",
        "[user]\nname = Sam\nemail = sam@a.test\n[init]\ndefaultBranch = main\n\
         [http]\nproxy = http://sam:@@@proxy.test\n[github]\ntoken = @@\n",
    ),
    (
        "dotfiles/claude/settings.json",
        r#"{"model": "large", "env": {"SENTRY": "@@"}, "permissions": {
            "allow": ["Bash(npm test)", "Bash(curl -H 'X-Auth: @@' https://a.test)"],
            "deny": ["Bash(mysql -p@@ production)"]}}"#,
    ),
    // Agents.
    (".claude.json", r#"{"theme": "dark", "mcpServers": {"a": {"env": {"K": "@@"}}}}"#),
    (".claude/.credentials.json", r#"{"claudeAiOauth": {"accessToken": "@@"}}"#),
    (".claude/skills/pdf/.env", "KEY=@@\n"),
    (".claude/skills/pdf/scripts/credentials.json", r#"{"key": "@@"}"#),
    (".codex/auth.json", r#"{"OPENAI_API_KEY": "@@"}"#),
    (".codex/config.toml", "model = 'large'\n[mcp_servers.a]\nargs = ['@@']\n"),
    ("work/jira-skill/.env.local", "KEY=@@\n"),
    ("work/jira-skill/token", "@@\n"),
    // Install trees.
    (".cargo/config.toml", "[env]\nDATABASE_URL = '@@'\n"),
    (".cargo/credentials.toml", "[registry]\ntoken = '@@'\n"),
    (".local/bin/work.env", "KEY=@@\n"),
    (".local/share/agent/versions/2.1.0/auth.json", r#"{"key": "@@"}"#),
    (
        ".local/share/pipx/venvs/black/pipx_metadata.json",
        r#"{"pip_args": ["https://u:@@@r.test"]}"#,
    ),
    (".nvm/default-packages", "git+https://@@@git.test/tool\n"),
    (".nvm/versions/node/v18.0.0/etc/npmrc", "//r.test/:_authToken=@@\n"),
    (
        ".nvm/versions/node/v20.11.0/etc/npmrc",
        "\u{feff}registry=https://r.test/npm/\r\n//r.test/:_authToken=@@\r\n",
    ),
    (".pyenv/versions/3.12.1/pip.conf", "[global]\nindex-url = https://sam:@@@r.test/simple\n"),
    (".pyenv/vars", "KEY=@@\n"),
    (
        ".sdkman/candidates/maven/3.9.6/conf/settings.xml",
        "<settings><servers><server><password>@@</password></server></servers></settings>",
    ),
    (".shipit/profiles/default", "@@\n"),
    (".shipit/session", "@@\n"),
    (".virtualenvs/tools/bin/activate", "export VIRTUAL_ENV=x\nexport DJANGO_KEY=@@\n"),
    (".virtualenvs/tools/pip.conf", "[global]\nindex-url = https://r.test/@@/simple\n"),
    ("apps/sdk/license.dat.txt", "@@\n"),
    ("bin/.secrets", "export KEY=@@\n"),
    ("go/src/private/main.go", "const key = \"@@\"\n"),
    ("miniconda3/.condarc", "channels: [https://r.test/t/@@/team]\n"),
    ("miniconda3/conda-meta/history", "# cmd: conda install -c https://r.test/t/@@ x\n"),
    ("miniconda3/envs/ml/conda-meta/state", r#"{"env_vars": {"KEY": "@@"}}"#),
    ("miniconda3/envs/ml/etc/conda/activate.d/env_vars.sh", "export KEY=@@\n"),
    ("miniconda3/pkgs/urls.txt", "https://r.test/t/@@/team/x.conda\n"),
    // Inside the directories that hold an install tree's programs and libraries.
    (".claude/skills/pdf/.venv/pip.conf", "[global]\nindex-url = https://sam:@@@r.test/simple\n"),
    (".claude/skills/pdf/config/production.yaml", "key: @@\n"),
    (".local/lib/notify/config.json", r#"{"key": "@@"}"#),
    (".local/opt/lint-1.2.0/data/credentials.json", r#"{"key": "@@"}"#),
    (".local/opt/lint-1.2.0/lintrc", "key = @@\n"),
    (".nvm/versions/node/v20.11.0/lib/node_modules/@team/cli/.env", "KEY=@@\n"),
    (".nvm/versions/node/v20.11.0/lib/node_modules/npm/.npmrc", "//r.test/:_authToken=@@\n"),
    (".shipit/lib/.env", "KEY=@@\n"),
    (".virtualenvs/tools/bin/Activate.ps1", "$env:DJANGO_KEY = '@@'\n"),
    (".virtualenvs/tools/bin/postdeactivate", "export DJANGO_KEY=@@\n"),
    ("miniconda3/envs/ml/bin/.env", "KEY=@@\n"),
    ("tools/sync/bin/.env", "KEY=@@\n"),
    ("tools/sync/share/sync/credentials.json", r#"{"key": "@@"}"#),
    // Other checkouts.
    ("work/scripts/bin/lib/.env", "KEY=@@\n"),
    ("work/infra/.env", "KEY=@@\n"),
    ("work/infra/lib/inventory.py", "KEY = '@@'\n"),
    ("work/infra/terraform.tfvars", "key = \"@@\"\n"),
    ("work/scripts/bin/prod.env", "KEY=@@\n"),
    ("work/scripts/share/notes", "@@\n"),
];

/// The project's own secret files. `landlock` cannot hide these, and refuses to start with them.
const PROJECT_SECRETS: &[(&str, &str)] = &[
    (".devcontainer/.env", "KEY=@@\n"),
    (".env", "KEY=@@\n"),
    (".envrc", "export KEY=@@\n"),
    ("services/api/.env.local", "KEY=@@\n"),
];

/// The repositories beside the project.
const CHECKOUTS: &str = "dotfiles work/infra work/jira-skill work/scripts";

impl Rig {
    /// A user with version managers, conda, linked dotfiles, several checkouts and agents' settings,
    /// and a project that is a repository. Where the tests run as root, the user has a second group.
    pub(crate) fn lived_in() -> Self {
        let mut rig = Self::with_uid(is_root().then_some(UID));
        rig.second_group = is_root().then_some(SECOND_GROUP);
        rig.own_search_path = SEARCH_PATH.iter().map(|path| rig.home.join(path)).collect();
        for (path, text) in PLAIN_FILES.iter().chain(SECRET_FILES) {
            rig.write(rig.home.join(path), text.replace("@@", CANARY));
        }
        for (path, target) in LINKS {
            rig.link(rig.home.join(path), target);
        }
        for (path, own_file) in PROGRAMS {
            let program = rig.home.join(path);
            let directory = rig.mkdir(program.parent().unwrap());
            rig.write(directory.join(own_file), "");
            let name = program.file_name().unwrap().display();
            let read_own_file = format!("cat \"$(dirname \"$(realpath \"$0\")\")/{own_file}\"");
            rig.script(&program, &format!("{read_own_file} > /dev/null && echo {name}"));
        }
        let versions = "${0%/*}/../versions";
        rig.script(
            "~/.pyenv/shims/pyenv-python",
            &format!("exec {versions}/$(ls {versions})/bin/pyenv-python"),
        );
        let make_repositories = format!(
            "git init -q; git add -A; git commit -qm start
            for checkout in {CHECKOUTS}; do
                git init -q ~/$checkout; git -C ~/$checkout remote add origin https://sam:{CANARY}@git.test/a
            done"
        );
        rig.outside(&make_repositories).run().ok();
        rig
    }

    /// Adds the secrets that people keep in a project.
    pub(crate) fn with_project_secrets(self) -> Self {
        for (path, text) in PROJECT_SECRETS {
            self.write(path, text.replace("@@", CANARY));
        }
        let settings = format!(
            "git remote add origin https://sam:{CANARY}@git.test/app
            git config http.proxy http://sam:{CANARY}@proxy.test
            git config lfs.url https://git.test/lfs?key={CANARY}
            git config core.sshCommand 'sshpass -p {CANARY} ssh'"
        );
        self.outside(&settings).run().ok();
        self
    }

    /// The names of the lived-in user's programs that are on `PATH`. Each prints its own name.
    pub(crate) fn installed_programs() -> Vec<&'static str> {
        let names = PROGRAMS.iter().filter_map(|(path, _)| path.rsplit('/').next());
        names.filter(|name| *name != "old-node").collect()
    }
}
