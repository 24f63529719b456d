//! Adds paths and ports to a config file, and takes hosts and ports out.

use records::HostPattern;
use toml_edit::{Item, Value};

use super::{EditedFile, append, list_in, remove_all, table_in, takes_back};
use crate::{PortRange, PublishedPort};

/// The agent's grants other than hosts. Paths are as they are to be written in the file.
#[derive(Debug, Clone, Default)]
pub struct GrantList {
    /// For `[agent.filesystem] read`.
    pub read: Vec<String>,
    /// For `[agent.filesystem] write`.
    pub write: Vec<String>,
    /// For `[network] publish`.
    pub publish: Vec<PublishedPort>,
    /// For `[network] host_ports`.
    pub host_ports: Vec<PortRange>,
}

/// `text` with `grants` added. It is `None` if `text` is not TOML, or if those keys have other types.
pub fn with_grants(text: &str, grants: &GrantList) -> Option<String> {
    let mut file = EditedFile::parse(text)?;
    for (key, paths) in [("read", &grants.read), ("write", &grants.write)] {
        for path in paths {
            let agent = table_in(file.document.as_table_mut(), "agent")?;
            let list = list_in(table_in(agent, "filesystem")?, key)?;
            if list.iter().all(|listed| listed.as_str() != Some(path)) {
                append(list, path.into());
            }
        }
    }
    for port in &grants.publish {
        let list = list_in(table_in(file.document.as_table_mut(), "network")?, "publish")?;
        if list.iter().all(|listed| parse(listed) != Some(*port)) {
            // One port of the host's leads to one place.
            remove_all(list, |listed| {
                parse::<PublishedPort>(listed).is_some_and(|it| it.host == port.host)
            });
            append(list, to_value(port.as_number(), port));
        }
    }
    for range in &grants.host_ports {
        let list = list_in(table_in(file.document.as_table_mut(), "network")?, "host_ports")?;
        let includes = |listed| parse(listed).is_some_and(|it| range.without(it).is_empty());
        if !list.iter().any(includes) {
            append(list, to_value(range.as_number(), range));
        }
    }
    Some(file.into_text())
}

/// `text` without these hosts, and the ports among `grants`. It is `None` if `text` is not TOML.
pub fn without_grants(text: &str, hosts: &[HostPattern], grants: &GrantList) -> Option<String> {
    let mut file = EditedFile::parse(text)?;
    let Some(network) = file.document.get_mut("network").and_then(Item::as_table_like_mut) else {
        return Some(text.to_owned());
    };
    if let Some(list) = network.get_mut("allow").and_then(Item::as_array_mut) {
        remove_all(list, |listed| {
            parse(listed).is_some_and(|it| hosts.iter().any(|host| takes_back(host, &it)))
        });
    }
    if let Some(list) = network.get_mut("publish").and_then(Item::as_array_mut) {
        remove_all(list, |listed| {
            parse(listed).is_some_and(|it| grants.publish.iter().any(|port| port.names(it)))
        });
    }
    if let Some(list) = network.get_mut("host_ports").and_then(Item::as_array_mut) {
        for taken in &grants.host_ports {
            let mut rest = Vec::new();
            remove_all(list, |listed| {
                let Some(range) = parse::<PortRange>(listed) else { return false };
                let left = range.without(*taken);
                let is_changed = left != [range];
                if is_changed {
                    rest.extend(left);
                }
                is_changed
            });
            for range in rest {
                append(list, to_value(range.as_number(), range));
            }
        }
    }
    Some(file.into_text())
}

fn parse<T: std::str::FromStr>(value: &Value) -> Option<T> {
    match value.as_integer() {
        Some(number) => number.to_string().parse().ok(),
        None => value.as_str()?.parse().ok(),
    }
}

fn to_value(number: Option<u16>, text: impl ToString) -> Value {
    match number {
        Some(number) => i64::from(number).into(),
        None => text.to_string().into(),
    }
}

#[test]
fn grants_go_in_once_and_come_out_again() {
    let grants = GrantList {
        read: vec!["~/a \"b\"".into()],
        publish: vec!["4100:5173".parse().unwrap()],
        host_ports: vec!["10-20".parse().unwrap()],
        ..GrantList::default()
    };
    let before = "\u{feff}# mine\r\n[network]\r\nallow = [\"A.test\"]\r\npublish = [4100]\r\n";
    let added = with_grants(before, &grants).unwrap();
    assert_eq!(
        added,
        "\u{feff}# mine\r\n[network]\r\nallow = [\"A.test\"]\r\npublish = [\"4100:5173\"]\r\n\
         host_ports = [\"10-20\"]\r\n\r\n[agent.filesystem]\r\nread = ['~/a \"b\"']\r\n"
    );
    assert_eq!(with_grants(&added, &grants).unwrap(), added);

    let taken = GrantList { publish: vec![5173.into()], host_ports: vec![11.into()], ..grants };
    let removed = without_grants(&added, &["a.test".parse().unwrap()], &taken).unwrap();
    assert!(
        removed.contains("allow = []\r\npublish = []\r\nhost_ports = [10, \"12-20\"]"),
        "{removed}"
    );
}
