//! Where the contexts come from, and how to open some of them.

use std::time::Duration;

use futures::FutureExt;

use crate::app::App;
use crate::cluster::{self, Connection, Destination, Login};
use crate::demo;
use crate::session::{ClusterId, Options};
use crate::workspace::{Connecting, choose_contexts};

/// The contexts that there are to choose from. A saved file has none.
#[derive(Clone)]
pub enum Contexts {
    Kubeconfig(Box<Login>),
    Demo,
}

impl Contexts {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Kubeconfig(login) => cluster::context_names(login),
            Self::Demo => demo::CONTEXTS.map(String::from).into(),
        }
    }

    pub async fn connect(self, context: String, options: Options) -> anyhow::Result<Connection> {
        match self {
            Self::Kubeconfig(login) => Destination::of(login.for_context(&context))?.connect().await,
            Self::Demo => match options.frozen_at {
                // Controllers would move a cluster whose time stands still.
                Some(now) => demo::load_still(&context, now),
                None => demo::connect(&context, options.watches).await,
            },
        }
    }

    /// One context is logged in to first, so that a failure leaves the dashboard where it was.
    pub async fn switch(self, words: &[String], options: Options) -> anyhow::Result<App> {
        if let [word] = words
            && !word.contains('*')
            && (!options.config.context_groups.contains_key(word) || self.names().contains(word))
        {
            let connection = self.connect(word.clone(), options.clone()).await?;
            return Ok(App::start(connection, options));
        }
        // The dashboard never gives up on a cluster.
        self.open(words, options, Duration::MAX)
    }

    /// `words` are names, patterns and groups. `patience` is how long a command waits for a first answer.
    pub fn open(&self, words: &[String], options: Options, patience: Duration) -> anyhow::Result<App> {
        let chosen = choose_contexts(words, &options.config.context_groups, &self.names())?;
        let login = |name: String| -> Connecting {
            (ClusterId::among_several(&name), self.clone().connect(name, options.clone()).boxed())
        };
        let logins = chosen.into_iter().map(login).collect();
        Ok(App::start_logging_in(logins, options, patience))
    }
}
