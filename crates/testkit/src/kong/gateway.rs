//! The calls of the Admin API, with no I/O.

use std::collections::{BTreeMap, HashMap};

use http::request::Parts;
use serde_json::{Value, json};

use super::schema;

/// Fewer than any client asks for, so that a few plugins take several pages.
const PAGE: usize = 2;

#[derive(Default)]
pub(super) struct Gateway {
    pub(super) token: String,
    pub(super) is_read_only: bool,
    pub(super) plugins: BTreeMap<String, Value>,
    pub(super) writes: Vec<String>,
}

/// A status and a body.
type Answer = (u16, Value);

impl Gateway {
    pub(super) fn answer(&mut self, request: &Parts, body: Value) -> Answer {
        if request.headers.get("kong-admin-token").is_none_or(|token| *token != *self.token) {
            return (401, json!({"message": "Invalid credentials. Token or User credentials required"}));
        }
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let query: HashMap<_, _> = query.collect();
        let found = |entity: Option<Value>| {
            entity.map_or((404, json!({"message": "Not found"})), |entity| (200, entity))
        };
        match (request.method.as_str(), &request.uri.path().split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", ["plugins"]) => self.list(query.get("offset").map_or("", |offset| offset)),
            ("GET", ["plugins", id]) => found(self.plugins.get(*id).cloned()),
            ("GET", ["schemas", "plugins", name]) => found(schema::describe(name)),
            ("POST", ["schemas", "plugins", "validate"]) => match schema::complete(body) {
                Ok(_) => (200, json!({"message": "schema validation successful"})),
                Err(fields) => violation(fields),
            },
            ("PUT" | "DELETE", ["plugins", _]) if self.is_read_only => {
                (405, json!({"code": 12, "name": "operation unsupported", "message": "not using a database"}))
            }
            ("PUT", ["plugins", id]) => self.put(id, body),
            ("DELETE", ["plugins", id]) => {
                let plugin = self.plugins.remove(*id).unwrap_or_default();
                self.writes.push(format!("DELETE {}", plugin["name"].as_str().unwrap_or(id)));
                (204, Value::Null)
            }
            _ => found(None),
        }
    }

    fn list(&self, offset: &str) -> Answer {
        // Like Kong's, these offsets have characters that a query must escape.
        let mut rest = self.plugins.range(offset.trim_start_matches("+/=").to_owned()..);
        let data: Vec<_> = rest.by_ref().take(PAGE).map(|(_, plugin)| plugin).collect();
        let mut page = json!({"data": data, "next": null});
        if let Some((id, _)) = rest.next() {
            (page["offset"], page["next"]) =
                (format!("+/={id}").into(), format!("/plugins?offset=%2B%2F%3D{id}").into());
        }
        (200, page)
    }

    fn put(&mut self, id: &str, body: Value) -> Answer {
        self.writes.push(format!("PUT {}", body["name"].as_str().unwrap_or(id)));
        let mut plugin = match schema::complete(body) {
            Ok(plugin) => plugin,
            Err(fields) => return violation(fields),
        };
        let is_twin =
            |other: &Value| other["id"] != id && other["name"] == plugin["name"] && other["route"].is_null();
        if self.plugins.values().any(is_twin) {
            return (
                409,
                json!({"code": 5, "name": "unique constraint violation", "fields": {"name": plugin["name"]}}),
            );
        }
        (plugin["id"], plugin["updated_at"]) = (id.into(), self.writes.len().into());
        self.plugins.insert(id.to_owned(), plugin.clone());
        (200, plugin)
    }
}

fn violation(fields: Value) -> Answer {
    let message = format!("schema violation ({fields})");
    (400, json!({"code": 2, "name": "schema violation", "message": message, "fields": fields}))
}
