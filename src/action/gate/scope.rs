//! What a plan tells the gate.

use serde_json::Value;

use crate::action::context::Context;
use crate::action::neighbours::Neighbours;
use crate::cluster::Address;
use crate::flux::Owner;
use crate::helm::StorageKey;
use crate::store::Store;

/// What a plan knows about the rest of the cluster, and how far it may go.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub context: &'a Context,
    pub store: &'a Store,
    pub neighbours: &'a Neighbours,
    /// The releases that the plan acts on.
    pub ours: &'a [Owner],
    /// The releases whose records the plan deletes.
    pub forgotten: &'a [StorageKey],
    /// Objects that the plan keeps for reasons of its own.
    pub kept: &'a [Address],
    /// Objects as the plan will have written them. They count in place of the live ones.
    pub written: &'a [(Address, Value)],
    pub delete_data: bool,
}

impl<'a> Gate<'a> {
    pub fn new(context: &'a Context, store: &'a Store, neighbours: &'a Neighbours, ours: &'a [Owner]) -> Self {
        Self { context, store, neighbours, ours, forgotten: &[], kept: &[], written: &[], delete_data: false }
    }
}
