//! Interleaves the host's writes, the agent's, kills and restarts, in an order drawn from a seed.
//!
//! Two things must hold whenever no session runs: the user's last bytes of each file are in place
//! or in the review, and no byte of the agent's is in place.

use std::collections::BTreeMap;

use super::*;

/// The files that both sides write. Those that are in a tool's directory from the start come first.
const FILES: &[&str] = &[
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".claude/hooks/check",
    ".git/hooks/pre-commit",
    ".envrc",
    "deep/er/.envrc",
    ".mcp.json",
    ".cursor/mcp.json",
];
const IN_A_TOOLS_DIRECTORY: usize = 4;
const STEPS: usize = 60;

/// A random number generator, SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }
}

/// What must become of the user's last write to a file.
struct Expected {
    text: String,
    /// This is false where there is no evidence of who wrote it, so that it may wait in the review.
    stays_in_place: bool,
}

#[derive(Debug)]
enum Ending {
    Exit,
    Kill,
    KillWithItsShim,
}

struct Model {
    rig: Rig,
    random: Random,
    sessions: Vec<Running>,
    /// Whether a session has died with nothing left to note the time.
    has_unnoticed_death: bool,
    users_writes: BTreeMap<&'static str, Expected>,
    history: Vec<String>,
}

impl Model {
    fn new(rig: Rig, seed: u64) -> Self {
        host(&rig, "mkdir -p .vscode .claude/hooks; touch .vscode/keep.md .claude/hooks/keep");
        Self {
            rig,
            random: Random(seed),
            sessions: Vec::new(),
            has_unnoticed_death: false,
            users_writes: BTreeMap::new(),
            history: vec![format!("seed {seed}")],
        }
    }

    fn step(&mut self) {
        let has_session = !self.sessions.is_empty();
        match self.random.below(12) {
            0..=2 => self.user_writes(),
            3..=6 if has_session => self.agent_writes(),
            7 | 8 if has_session => self.end(Ending::Exit),
            9 if has_session => self.end(Ending::Kill),
            10 if has_session && self.rig.has_mounts() => self.end(Ending::KillWithItsShim),
            _ if self.sessions.len() < 2 => self.start(),
            _ => self.user_writes(),
        }
    }

    fn start(&mut self) {
        self.history.push("start".into());
        let serve =
            format!("{FUNCTIONS}echo done; while read -r line; do eval \"$line\"; echo done; done");
        let mut session = self.rig.inside(&serve).start();
        session.line();
        self.sessions.push(session);
        self.has_unnoticed_death = false;
    }

    fn end(&mut self, how: Ending) {
        let number = self.random.below(self.sessions.len());
        self.history.push(format!("{how:?} {number}"));
        let session = self.sessions.remove(number);
        match how {
            Ending::Exit => {
                session.finish().ok();
            }
            Ending::Kill => kill(session),
            Ending::KillWithItsShim => {
                kill_with_its_shim(&self.rig, session);
                self.has_unnoticed_death = true;
            }
        }
        if self.sessions.is_empty() && !self.has_unnoticed_death {
            self.check();
        }
    }

    fn user_writes(&mut self) {
        let number = self.random.below(FILES.len());
        let file = FILES[number];
        let text = format!("user-{}.", self.history.len());
        let script = match self.random.below(2) {
            0 => format!("put {file} {text}"),
            _ => format!("put {file}.new {text}; mv {file}.new {file}"),
        };
        self.history.push(format!("host: {script}"));
        host(&self.rig, &script);
        let is_alone = self.sessions.is_empty() && !self.has_unnoticed_death;
        let is_out_of_reach = self.rig.has_mounts() && number < IN_A_TOOLS_DIRECTORY;
        self.users_writes
            .insert(file, Expected { text, stays_in_place: is_alone || is_out_of_reach });
    }

    fn agent_writes(&mut self) {
        let number = self.random.below(FILES.len());
        let file = FILES[number];
        let is_out_of_reach = self.rig.has_mounts() && number < IN_A_TOOLS_DIRECTORY;
        let write = format!("put {file} agent-{}", self.history.len());
        let script = match self.random.below(5) {
            0 => format!("{write}; touch -d tomorrow {file}"),
            1 => format!(
                "{write}; git add -A; git commit -qm a --allow-empty; git update-ref refs/remotes/origin/main @"
            ),
            2 => format!("mkdir -p $(dirname {file}); echo agent-line >> {file}"),
            _ => write,
        };
        // What the user wrote during a session, the agent can overwrite before Airlock has seen it.
        let is_unrecorded = self.users_writes.get(file).is_some_and(|write| !write.stays_in_place);
        if is_unrecorded && !script.contains(">>") {
            return;
        }
        let session = self.random.below(self.sessions.len());
        self.history.push(format!("agent {session}: {script}"));
        self.sessions[session].send(&script);
        assert_eq!(self.sessions[session].line(), "done");
        if is_out_of_reach {
            assert!(!text_of(&self.rig, file).contains("agent"), "{file}: {:#?}", self.history);
        }
    }

    fn check(&mut self) {
        for file in FILES {
            let live = text_of(&self.rig, file);
            assert!(!live.contains("agent"), "{file} is {live:?}: {:#?}", self.history);
            let Some(expected) = self.users_writes.get(file) else { continue };
            if live.trim_end() != expected.text {
                assert!(!expected.stays_in_place, "{file} is {live:?}: {:#?}", self.history);
                let waiting = self.rig.airlock(["review", file]).run().stdout;
                assert!(waiting.contains(&expected.text), "{file} is lost: {:#?}", self.history);
            }
        }
    }

    fn finish(mut self) {
        self.start();
        while !self.sessions.is_empty() {
            self.end(Ending::Exit);
        }
    }
}

fn run(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        for rig in on_both_backends() {
            let mut model = Model::new(rig, seed);
            for _ in 0..STEPS {
                model.step();
            }
            model.finish();
        }
    }
}

#[test]
fn no_byte_of_the_users_is_lost_and_none_of_the_agents_is_live() {
    require!(PROCPS);
    run(0..6);
}

#[test]
#[ignore = "slow"]
fn no_byte_is_lost_or_live_with_many_more_seeds() {
    require!(PROCPS);
    run(6..100);
}
