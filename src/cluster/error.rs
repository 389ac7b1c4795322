//! What can go wrong between hrtop and the API, and how a gap in what it could read is reported.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Error {
    #[error("the server rejected the credentials; they may have expired, so log in again")]
    Unauthorized,
    /// The server rejected the credentials, and this is why no new ones could be had.
    #[error("the server rejected the credentials, and logging in again did not work: {0}")]
    LoginFailed(String),
    #[error("{message}")]
    Api { code: u16, message: String },
    /// The server turned the request away, and said when to try again.
    #[error("{message}")]
    Busy { message: String, retry_after: Duration },
    /// A write that ends this way may or may not have happened.
    #[error("{0}")]
    Unreachable(String),
    #[error("the cluster does not serve {0}")]
    NotServed(String),
    #[error("not in the file")]
    NotInFile,
    #[error("hrtop is read-only here, so nothing was written")]
    ReadOnly,
    #[error("the server's reply made no sense: {0}")]
    BadReply(String),
}

impl Error {
    /// The error for a reply with this HTTP status code.
    pub fn api(code: u16, message: impl Into<String>) -> Self {
        if code == 401 { Self::Unauthorized } else { Self::Api { code, message: message.into() } }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Api { code, .. } => Some(*code),
            Self::Unauthorized
            | Self::LoginFailed(_)
            | Self::Busy { .. }
            | Self::Unreachable(_)
            | Self::NotServed(_)
            | Self::NotInFile
            | Self::ReadOnly
            | Self::BadReply(_) => None,
        }
    }

    /// The name of the variant. The log gets this and never the message, in which the server may quote a secret.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The server no longer has the version that a watch or a list was to go on from.
    pub fn is_expired(&self) -> bool {
        self.code() == Some(410)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the server finds fault with the object that was sent, and so would refuse it from anyone.
    pub fn is_refusal_of_object(&self) -> bool {
        match self.code() {
            Some(400 | 413 | 422) => true,
            Some(403) => !self.to_string().contains("cannot "),
            // The server answers so to a server-side apply of a field that its kind does not have.
            Some(500) => self.to_string().contains("typed patch object"),
            _ => false,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Unreachable(_)
            | Self::Unauthorized
            | Self::LoginFailed(_)
            | Self::BadReply(_)
            | Self::Busy { .. } => true,
            Self::Api { code, .. } => matches!(code, 410 | 429 | 500..),
            Self::NotServed(_) | Self::NotInFile | Self::ReadOnly => false,
        }
    }
}

impl From<serde_json::Error> for Error {
    /// Gives only the position, because serde's own message may quote a secret.
    fn from(error: serde_json::Error) -> Self {
        Self::BadReply(format!("unexpected JSON at line {}, column {}", error.line(), error.column()))
    }
}

/// Something that could not be read. An answer that has no blind spots is complete.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, thiserror::Error)]
#[error("cannot read {what}: {why}")]
pub struct BlindSpot {
    pub what: String,
    pub why: String,
}

impl BlindSpot {
    pub fn new(what: impl Into<String>, why: impl ToString) -> Self {
        Self { what: what.into(), why: why.to_string() }
    }
}

/// The outcome of looking for one thing. Only a read that worked can say that it is absent.
#[derive(Clone, Debug)]
pub enum Lookup<T> {
    Found(T),
    Absent,
    Unread(BlindSpot),
}

impl<T> Lookup<T> {
    /// For work that is done on whatever was found. `None` is no evidence that there is none.
    pub fn found(&self) -> Option<&T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }

    /// For a conclusion from its absence.
    pub fn known(&self) -> std::result::Result<Option<&T>, BlindSpot> {
        match self {
            Self::Found(found) => Ok(Some(found)),
            Self::Absent => Ok(None),
            Self::Unread(spot) => Err(spot.clone()),
        }
    }

    /// For something that must exist. `name` is what the error calls it.
    pub fn required(self, name: impl Display) -> anyhow::Result<T> {
        match self {
            Self::Found(found) => Ok(found),
            Self::Absent => anyhow::bail!("{name} is not in this cluster"),
            Self::Unread(spot) => Err(spot.into()),
        }
    }
}

/// For the answer of a read that worked.
impl<T> From<Option<T>> for Lookup<T> {
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Self::Absent, Self::Found)
    }
}
