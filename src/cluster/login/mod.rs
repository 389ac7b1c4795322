//! Logs in as kubectl does: from the flags and the kubeconfig to credentials that stay current.

mod credential;
mod credentials;
mod kubeconfig;
mod oidc;
mod plugin;
mod plugin_process;
mod prompt;
mod save_tokens;
mod settings;

pub use credentials::{Credentials, LoggedIn};
pub use kubeconfig::{Login, Overrides, context_names};
pub use prompt::{LoginPrompt, Prompts};
pub use settings::Settings;
