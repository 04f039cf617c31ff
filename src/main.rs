fn main() -> std::process::ExitCode {
    wtjail::main()
}
