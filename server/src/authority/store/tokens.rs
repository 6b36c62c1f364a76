use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::admin::Token;
use sqlx::{FromRow, SqliteConnection};

#[derive(Clone, FromRow)]
pub struct Row {
    pub name: String,
    pub digest: String,
    pub read_only: bool,
    pub created_at: i64,
}

impl From<Row> for Token {
    fn from(Row { name, read_only, created_at, .. }: Row) -> Self {
        Self { name, read_only, created_at: Timestamp::from_millis(created_at), secret: None }
    }
}

pub async fn all(database: &mut SqliteConnection) -> Result<Vec<Row>> {
    Ok(sqlx::query_as("SELECT * FROM tokens ORDER BY name").fetch_all(database).await?)
}

/// False if the name is taken.
pub async fn insert(database: &mut SqliteConnection, row: Row) -> Result<bool> {
    let insert = sqlx::query("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?)")
        .bind(row.name)
        .bind(row.digest);
    Ok(insert.bind(row.read_only).bind(row.created_at).execute(database).await?.rows_affected() > 0)
}

pub async fn delete(database: &mut SqliteConnection, name: String) -> Result<Option<Row>> {
    Ok(sqlx::query_as("DELETE FROM tokens WHERE name = ? RETURNING *")
        .bind(name)
        .fetch_all(database)
        .await?
        .pop())
}
