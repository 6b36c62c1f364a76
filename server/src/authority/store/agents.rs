use anyhow::Result;
use houmao_api::Timestamp;
use houmao_api::activity::Condition;
use houmao_api::agent::Launch;
use houmao_api::attach::GatewaySettings;
use houmao_api::contract::LastTurn;
use houmao_api::request::TokenUse;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, SqliteConnection, SqlitePool};
use uuid::Uuid;

use crate::access::digest;
use crate::authority::care::Care;
use crate::process::Process;
use crate::tmux::PaneAddress;

/// What an agent is, as opposed to what it is doing.
#[derive(Clone, FromRow)]
pub struct Record {
    pub id: String,
    pub name: String,
    /// The root of the repository that has its file, and that file's id.
    pub repository: Option<String>,
    pub file_id: Option<String>,
    pub mail_address: String,
    /// How many times it has been launched.
    pub epoch: u32,
    #[sqlx(json)]
    pub launch: Launch,
    #[sqlx(json(nullable))]
    pub run: Option<Run>,
    /// Someone else started its CLI.
    pub adopted: bool,
    #[sqlx(json)]
    pub gateway: GatewaySettings,
}

/// One launch, from just before its pane is made until all of it is cleaned up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub started_at: Timestamp,
    pub token_digest: String,
    pub pane: Option<PaneAddress>,
    /// `None` too if it ended before it could be looked up.
    pub process: Option<Process>,
    pub tmux_server: Option<Process>,
}

impl Run {
    pub fn new(token: &str) -> Self {
        let id = Uuid::new_v4().simple().to_string()[..12].into();
        Self {
            id,
            started_at: Timestamp::now(),
            token_digest: digest(token),
            pane: None,
            process: None,
            tmux_server: None,
        }
    }
}

impl Record {
    pub fn pane(&self) -> Option<&PaneAddress> {
        self.run.as_ref()?.pane.as_ref()
    }
}

#[derive(FromRow)]
pub struct Stored {
    #[sqlx(flatten)]
    pub record: Record,
    #[sqlx(json)]
    pub condition: Condition,
    #[sqlx(json)]
    pub last_turn: LastTurn,
    #[sqlx(json)]
    pub care: Care,
    #[sqlx(json)]
    pub tokens: TokenUse,
    pub queued: u32,
}

pub async fn all(database: &SqlitePool) -> Result<Vec<Stored>> {
    let select = "SELECT *, (SELECT count(*) FROM requests WHERE agent_id = agents.id AND state = 'queued') AS queued
                  FROM agents";
    Ok(sqlx::query_as(select).fetch_all(database).await?)
}

pub async fn save(
    database: &mut SqliteConnection,
    record: &Record,
    condition: &Condition,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO agents (id, name, mail_address, epoch, launch, run, condition, last_turn, created_at, adopted, gateway,
             repository, file_id)
         VALUES (?1, ?2, ?11, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?12, ?13)
         ON CONFLICT (id) DO UPDATE SET name = ?2, epoch = ?3, launch = ?4, run = ?5, condition = ?6,
             adopted = ?9, gateway = ?10",
    )
    .bind(&record.id)
    .bind(&record.name)
    .bind(record.epoch)
    .bind(Json(&record.launch))
    .bind(record.run.as_ref().map(Json))
    .bind(Json(condition))
    .bind(Json(LastTurn::default()))
    .bind(Timestamp::now().millis())
    .bind(record.adopted)
    .bind(Json(&record.gateway))
    .bind(&record.mail_address)
    .bind(&record.repository)
    .bind(&record.file_id)
    .execute(database)
    .await?;
    Ok(())
}

pub async fn save_condition(
    database: &mut SqliteConnection,
    id: &str,
    condition: &Condition,
    last_turn: &LastTurn,
) -> Result<()> {
    let update = sqlx::query("UPDATE agents SET condition = ?, last_turn = ? WHERE id = ?");
    update.bind(Json(condition)).bind(Json(last_turn)).bind(id).execute(database).await?;
    Ok(())
}

pub async fn save_care(database: &mut SqliteConnection, id: &str, care: &Care) -> Result<()> {
    Ok(sqlx::query("UPDATE agents SET care = ? WHERE id = ?")
        .bind(Json(care))
        .bind(id)
        .execute(database)
        .await
        .map(drop)?)
}

pub async fn tokens(database: &mut SqliteConnection, id: &str) -> Result<TokenUse> {
    let Json(tokens) = sqlx::query_scalar("SELECT tokens FROM agents WHERE id = ?")
        .bind(id)
        .fetch_one(database)
        .await?;
    Ok(tokens)
}

pub async fn delete(database: &mut SqliteConnection, id: &str) -> Result<()> {
    sqlx::query("DELETE FROM agents WHERE id = ?").bind(id).execute(database).await?;
    Ok(())
}
