//! The `deputize` program. Its front ends use only what the library exports.

mod chat;
mod cli;
mod serve;
mod shared;

use std::process::ExitCode;

use deputize::console::{self, exit};

fn main() -> ExitCode {
    let code = cli::parse().map_or_else(|code| code, run);
    ExitCode::from(if console::report_lost_output() { exit::FAILED } else { code })
}

fn run(cli: cli::Cli) -> u8 {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_arenas(&cli);
    // Agents mostly wait, so two threads drive any number of them. File work has its own few.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build();
    match runtime {
        Ok(runtime) => {
            let code = runtime.block_on(cli::main(cli));
            // A thread that is blocked on input, or on the embedded model, must not hold up the exit.
            runtime.shutdown_background();
            code
        }
        Err(error) => {
            console::note(&format!("error: cannot start: {error}"));
            exit::FAILED
        }
    }
}

/// What is freed in one of malloc's arenas is lost to the others, so a batch takes least memory
/// with one. A second lets threads parse agent files side by side, for a quicker start.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn limit_arenas(cli: &cli::Cli) {
    // SAFETY: it takes no pointer, and no other thread runs yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, if cli.is_batch() { 1 } else { 2 }) };
}
