//! Tercet's gRPC front end
