//! The stories' vocabulary.

mod api;
mod clusters;
mod events;
mod hub;
mod load;
mod program;
mod queue;
mod reader;
mod sdk;
mod traffic;
mod web;

pub(crate) use api::*;
pub(crate) use clusters::*;
pub(crate) use events::*;
pub(crate) use hub::*;
pub(crate) use load::*;
pub(crate) use program::*;
pub(crate) use queue::*;
pub(crate) use reader::*;
pub(crate) use sdk::*;
pub(crate) use traffic::*;
pub(crate) use web::*;
