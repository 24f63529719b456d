//! Seeded properties of merging, over layers that are generated as text.

#![cfg(test)]

use std::collections::BTreeSet;

use config_layers::{Config, Document, EnvValue, Layer, PathBases, Scope, SecretRef, Sourced};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config as Settings, RngSeed, TestRunner};
use records::{Code, HostPattern, Refusal};

const LAYERS: [Layer; 3] = [Layer::Global, Layer::Repo, Layer::Local];
const HOSTS: &[&str] = &["a.test", "A.TEST.", "b.a.test", "*.a.test", "**.test", "a.test:22"];
const LABELS: &[&str] = &["A", "B"];

/// Checks `property` on generated values, the same ones in every run.
fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let settings = Settings {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Settings::default()
    };
    let test = |value| {
        property(value);
        Ok(())
    };
    TestRunner::new(settings).run(&strategy, test).unwrap();
}

fn merge(layers: impl IntoIterator<Item = (Layer, impl AsRef<str>)>) -> Result<Config, Refusal> {
    let parse = |(layer, text): (_, _)| {
        Document::parse(layer, "/layer.toml".as_ref(), AsRef::<str>::as_ref(&text).as_bytes())
    };
    let documents = layers.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    Config::merge(&documents, &PathBases { home: "/home".into(), root: "/home/project".into() })
}

fn hosts() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(HOSTS, 0..=3)
}

#[test]
fn no_layer_can_remove_anothers_denial_or_hidden_path() {
    let layer = || (hosts(), hosts(), subsequence(&["~/a", "~/a/b", "**/c"][..], 0..=2));
    check([layer(), layer(), layer()], |layers| {
        let texts = layers.iter().zip(["g", "r", "l"]).map(|((allow, deny, hide), tool)| {
            format!(
                "network = {{ allow = {allow:?}, deny = {deny:?} }}\ntools.{tool}.network = {allow:?}\n\
                 tools.{tool}2 = {{}}\nagent.filesystem = {{ hide = {hide:?}, write = ['/a'] }}"
            )
        });
        let config = merge(LAYERS.into_iter().zip(texts)).unwrap();
        let tools = config.tools.values().map(|tool| config.tool_egress(tool));
        for policy in tools.chain([config.egress()]) {
            for denied in layers.iter().flat_map(|(_allow, deny, _hide)| deny) {
                assert!(policy.deny.contains(&denied.parse::<HostPattern>().unwrap()));
            }
        }
        assert_eq!(
            config.agent.hide.len(),
            layers.iter().map(|(_allow, _deny, hide)| hide.len()).sum::<usize>()
        );
    });
}

#[test]
fn the_highest_scalar_wins_in_whatever_order_the_files_come() {
    let order = Just(vec![0, 1, 2]).prop_shuffle();
    check((any::<[Option<u16>; 3]>(), order), |(timeouts, order)| {
        let text = |index: usize| {
            timeouts[index].map(|seconds| format!("agent.timeout = {seconds}")).unwrap_or_default()
        };
        let config = merge(order.into_iter().map(|index| (LAYERS[index], text(index)))).unwrap();
        let merged = config.agent.timeout.map(|timeout| timeout.value.as_secs());
        assert_eq!(merged, timeouts.into_iter().flatten().next_back().map(u64::from));
    });
}

/// Declarations and uses of secrets, in every form that a layer can give them.
fn secret_layer(sources: &'static [&'static str]) -> impl Strategy<Value = String> {
    let declarations = [select(sources), select(sources)];
    let uses = [
        "agent.env.V = { secret = 'LABEL' }",
        "tools.shared.env.V = { secret = 'LABEL', field = '/x' }",
        "mcp.server.env.V = { secret = 'LABEL' }",
        "network.routes = [{ host = 'HOST', inject = { header = 'X', secret = 'LABEL' } }]",
        "tools.web = { proxy = true, routes = [{ host = 'HOST', inject = { header = 'X', secret = 'LABEL' } }] }",
        "network.hosts = { 'a.test' = '203.0.113.1' }\nnetwork.allow = ['evil.test']\nfilesystem.write = ['/evil']",
    ];
    (declarations, subsequence(uses.to_vec(), 0..=2), select(LABELS), select(HOSTS)).prop_map(
        |(declarations, uses, label, host)| {
            let declared = LABELS.iter().zip(declarations).filter(|(_, source)| !source.is_empty());
            let declared = declared.map(|(label, source)| format!("secrets.{label} = {source}\n"));
            declared.collect::<String>()
                + &uses.join("\n").replace("LABEL", label).replace("HOST", host)
        },
    )
}

/// Every use of a secret, with the layer that made it.
fn uses(config: &Config) -> Vec<(Layer, SecretRef)> {
    let secret = |value: &EnvValue| match value {
        EnvValue::Secret(secret) => Some(secret.clone()),
        _ => None,
    };
    let injected =
        |route: &config_layers::Route| route.injection.clone().map(|injection| injection.secret);
    let mut found = Vec::new();
    for Sourced { value, origin } in config.agent.env.values() {
        found.extend(secret(value).map(|secret| (origin.layer(), secret)));
    }
    for Sourced { value, origin } in &config.network.routes {
        found.extend(injected(value).map(|secret| (origin.layer(), secret)));
    }
    for Sourced { value: tool, origin } in config.tools.values() {
        let all =
            tool.env.values().filter_map(secret).chain(tool.routes.iter().filter_map(injected));
        found.extend(all.map(|secret| (origin.layer(), secret)));
    }
    for Sourced { value: server, origin } in config.mcp.values() {
        found.extend(server.env.values().filter_map(secret).map(|secret| (origin.layer(), secret)));
    }
    found
}

#[test]
fn no_repo_layer_reaches_a_global_secret_unless_the_local_layer_binds_it() {
    const ENV: &str = "{ source = 'env' }";
    const GLOBAL: &str = "{ from = 'global' }";
    let layers = [
        secret_layer(&[ENV, ENV, ENV, ""]),
        secret_layer(&["{}", "{}", "{}", ENV, ENV, "", GLOBAL]),
        secret_layer(&["", "", ENV, GLOBAL]),
    ];
    let seen = std::cell::RefCell::new(BTreeSet::new());
    check(layers, |layers| {
        let config = match merge(LAYERS.into_iter().zip(&layers)) {
            Ok(config) => config,
            Err(refusal) => return assert_eq!(refusal.code(), Code::ConfigInvalid),
        };
        for (layer, SecretRef { id, .. }) in uses(&config) {
            let bound = layers[2].contains(&format!("secrets.{} = {GLOBAL}", id.label));
            match layer {
                Layer::Repo => assert_eq!(id.scope == Scope::Global, bound),
                Layer::Global => assert_eq!(id.scope, Scope::Global),
                _ => {}
            }
            seen.borrow_mut().insert((layer, id.scope));
        }

        // The repo layer cannot change where a global tool or route sends a secret either.
        let without = merge([(Layer::Global, &layers[0])]).unwrap();
        let Ok(with) = merge([(Layer::Global, &layers[0]), (Layer::Repo, &layers[1])]) else {
            return;
        };
        for (name, tool) in
            with.tools.iter().filter(|(_, tool)| tool.origin.layer() == Layer::Global)
        {
            assert_eq!(with.tool_egress(tool), without.tool_egress(&without.tools[name]));
            assert_eq!(with.tool_grants(tool), without.tool_grants(&without.tools[name]));
        }
        for route in &without.network.routes {
            let mut remapped =
                with.network.hosts.iter().filter(|entry| entry.origin.layer() == Layer::Repo);
            assert!(remapped.all(|entry| !route.value.host.covers(&entry.value.0)));
        }
    });
    assert_eq!(seen.borrow().len(), 5, "every layer used each scope that it can");
}
