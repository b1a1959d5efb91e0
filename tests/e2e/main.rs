//! Tests of the real program, with real git, processes and storage. Only the model is scripted.

mod support;
