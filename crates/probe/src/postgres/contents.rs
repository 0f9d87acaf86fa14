//! Whether a database or a schema holds nothing, and nobody is there to put something in it.

use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::{
    server::{APPLICATION, Server},
    session::Session,
};

/// What has a lower id came with the server.
const FIRST_USER_ID: u32 = 16384;

/// The catalogs of one database's objects. A user mapping is not for all to read, and needs a foreign server.
const CATALOGS: &str = "SELECT relname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid \
                        WHERE attname = 'oid' AND relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' \
                        AND NOT relisshared AND relname <> 'pg_user_mapping'";

pub async fn is_empty_database(server: &Server, name: &str) -> Option<bool> {
    let session = alone_in(server, name).await?;
    let catalogs = session.values(CATALOGS).await.filter(|catalogs| !catalogs.is_empty())?;
    let mut contents = vec![
        format!("SELECT FROM pg_database WHERE datname = current_database() AND oid < {FIRST_USER_ID}"),
        // Its writer may choose a large object's id.
        "SELECT FROM pg_largeobject_metadata".to_owned(),
        "SELECT FROM pg_replication_slots WHERE database = current_database()".to_owned(),
        "SELECT FROM pg_subscription JOIN pg_database ON pg_database.oid = subdbid \
         WHERE datname = current_database()"
            .to_owned(),
    ];
    for catalog in catalogs {
        contents.push(format!("SELECT FROM {} WHERE oid >= {FIRST_USER_ID}", escape_identifier(&catalog)));
    }
    session.holds(&format!("NOT EXISTS ({})", contents.join(" UNION ALL "))).await
}

pub async fn is_empty_schema(server: &Server, database: &str, name: &str) -> Option<bool> {
    let is_empty = format!(
        "oid >= {FIRST_USER_ID} AND NOT EXISTS (SELECT FROM pg_depend \
         WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_namespace.oid) \
         FROM pg_namespace WHERE nspname = {}",
        escape_literal(name)
    );
    alone_in(server, database).await?.holds(&is_empty).await
}

/// A session in `database`, if nobody else is at work there. The server's workers, the provider and the probe
/// come and go, and do not count.
async fn alone_in(server: &Server, database: &str) -> Option<Session> {
    let session = server.administer(database).await.ok()?;
    let is_alone = format!(
        "current_database() = {} AND NOT EXISTS (\
         SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL \
         AND pid <> pg_backend_pid() \
         AND NOT (usename = session_user AND application_name IN ('{APPLICATION}', 'Terraform provider')) \
         UNION ALL SELECT FROM pg_prepared_xacts WHERE database = current_database())",
        escape_literal(database)
    );
    session.holds(&is_alone).await?.then_some(session)
}
