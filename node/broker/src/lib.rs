//! What every Tercet protocol does, written once
