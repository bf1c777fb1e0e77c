//! Tests of the importers and exporters, through the `gpuscope` executable.

mod export;
mod limits;
mod perfetto;
mod pytorch;
mod pytorch_operators;
