//! The `wtjail` command.

fn main() -> std::process::ExitCode {
    wtjail::main()
}
