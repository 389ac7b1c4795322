//! Why there is no result, and how far a result can be trusted.

use std::fmt;

#[derive(Debug)]
pub enum RenderError {
    /// The controller would fail in the same way.
    WouldFail(String),
    /// Something kept hrtop from rendering. It says nothing about what the controller would do.
    Unavailable(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for RenderError {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into())
    }
}

impl RenderError {
    /// For a caller to whom the difference does not matter.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::WouldFail(message) => anyhow::Error::msg(message),
            Self::Unavailable(error) => error,
        }
    }

    /// A failure is not certain if one of the inputs is in doubt.
    pub fn despite(self, doubt: Option<&str>) -> Self {
        match (self, doubt) {
            (Self::WouldFail(error), Some(doubt)) => {
                anyhow::anyhow!("{doubt}. With what is known, it fails: {error}").into()
            }
            (error, _) => error,
        }
    }

    /// Puts `lead` before the message of a failure that the controller would have too.
    pub(super) fn led_by(self, lead: impl fmt::Display) -> Self {
        match self {
            Self::WouldFail(message) => Self::WouldFail(format!("{lead}: {message}")),
            Self::Unavailable(_) => self,
        }
    }
}

impl fmt::Display for RenderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldFail(message) => f.write_str(message),
            Self::Unavailable(error) => write!(f, "{error:#}"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Caveats {
    /// The inputs that are not known. With any, not even a failure or "no upgrade" is certain.
    pub doubts: Vec<String>,
    /// What an upgrade might do differently. These do not matter if there is none.
    pub gaps: Vec<String>,
    /// The changes that were made and that Flux will not deploy.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}
