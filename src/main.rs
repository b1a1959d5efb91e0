//! The `deputize` program. Its front ends use only what the library exports.

mod chat;
mod cli;
mod serve;
mod shared;

use std::process::ExitCode;

use deputize::console::{self, exit};

fn main() -> ExitCode {
    // With an arena for each thread, what one has freed is lost to the others. With one for all,
    // threads that parse files wait for each other.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
    // Agents mostly wait, so two threads drive any number of them. File work has its own few.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build();
    match runtime {
        Ok(runtime) => {
            let code = runtime.block_on(cli::main());
            // A thread that is blocked on input, or on the embedded model, must not hold up the exit.
            runtime.shutdown_background();
            ExitCode::from(if console::report_lost_output() { exit::FAILED } else { code })
        }
        Err(error) => {
            console::note(&format!("error: cannot start: {error}"));
            ExitCode::FAILURE
        }
    }
}
