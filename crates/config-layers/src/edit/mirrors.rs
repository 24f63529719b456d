//! Adds what a sandbox needs to install from one of the user's own registries.

use package_settings::Token;
use records::{HostMapping, HostPattern};
use toml_edit::{ArrayOfTables, InlineTable, Item, Table, TableLike, Value};

use super::{EditedFile, append, insert_list, list_in, lists_host, table_in};

/// What to write for one host.
#[derive(Debug, Clone)]
pub struct MirrorGrants {
    /// The host. One on loopback has its port.
    pub host: HostPattern,
    /// Its entry under `[network.hosts]`, if it needs one.
    pub mapping: Option<HostMapping>,
    /// The routes that attach its tokens, in order.
    pub routes: Vec<MirrorRoute>,
    /// Whether other requests than the routes' are allowed too, with no token.
    pub allows_the_rest: bool,
}

/// One route with its secret.
#[derive(Debug, Clone)]
pub struct MirrorRoute {
    /// Where the secret comes from.
    pub token: Token,
    /// The header that carries it.
    pub header: String,
    /// What comes before it there.
    pub scheme: &'static str,
    /// The requests that get it.
    pub allow: Vec<String>,
}

/// `text` with each of `mirrors` added. It is `None` if `text` is not TOML, or has other types there.
pub fn with_mirrors(text: &str, mirrors: &[MirrorGrants]) -> Option<String> {
    let mut file = EditedFile::parse(text)?;
    for mirror in mirrors {
        let mut routes = Vec::new();
        for route in &mirror.routes {
            let label =
                add_secret(table_in(file.document.as_table_mut(), "secrets")?, mirror, route);
            routes.push(route_table(&mirror.host, route, &label));
        }
        if mirror.allows_the_rest && !routes.is_empty() {
            routes.push(Table::from_iter([("host", mirror.host.to_string())]));
        }

        let network = table_in(file.document.as_table_mut(), "network")?;
        if let Some(port) = mirror.host.port()
            && mirror.host.is_loopback()
        {
            let ports = list_in(network, "host_ports")?;
            if ports.iter().all(|open| open.as_integer() != Some(port.into())) {
                append(ports, i64::from(port).into());
            }
        } else if routes.is_empty() && !lists_host(list_in(network, "allow")?, &mirror.host) {
            append(list_in(network, "allow")?, mirror.host.to_string().into());
        }
        if let Some(mapping) = mirror.mapping {
            let host = mirror.host.to_string();
            let port = mirror.host.port().map(|port| format!(":{port}")).unwrap_or_default();
            let name = host.strip_suffix(&port).unwrap_or(&host);
            table_in(network, "hosts")?.insert(name, mapping.to_string().into());
        }
        for route in routes {
            if !network.contains_key("routes") {
                network.insert("routes", ArrayOfTables::new().into());
            }
            match network.get_mut("routes")? {
                Item::ArrayOfTables(tables) => tables.push(route),
                other => append(other.as_array_mut()?, route.into_inline_table().into()),
            }
        }
    }
    Some(file.into_text())
}

/// Declares the secret of `route`, and returns its label.
fn add_secret(secrets: &mut dyn TableLike, mirror: &MirrorGrants, route: &MirrorRoute) -> String {
    let secret = match &route.token {
        Token::Variable(name) => Table::from_iter([("source", "env"), ("from", name)]),
        Token::Login(id) => Table::from_iter([
            ("source", "package-manager"),
            ("manager", &id.manager.to_string()),
            ("registry", &id.registry),
        ]),
    };
    let host = mirror.host.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let mut label = format!("registry-{host}");
    for number in 2.. {
        if !secrets.contains_key(&label) {
            break;
        }
        label = format!("registry-{host}-{number}");
    }
    secrets.insert(&label, secret.into());
    label
}

fn route_table(host: &HostPattern, route: &MirrorRoute, label: &str) -> Table {
    let value = format!("{}{{secret}}", route.scheme);
    let inject = [("header", route.header.as_str()), ("value", &value), ("secret", label)];
    let mut table = Table::from_iter([("host", host.to_string())]);
    table.insert("inject", Value::from(InlineTable::from_iter(inject)).into());
    if let Token::Variable(name) = &route.token {
        table.insert("placeholder_env", name.into());
    }
    insert_list(&mut table, "allow", &route.allow);
    table
}
