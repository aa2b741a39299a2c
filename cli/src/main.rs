use std::process::ExitCode;

fn main() -> ExitCode {
    ackline_cli::run(std::env::args_os()).into()
}
