fn main() -> std::process::ExitCode {
    policyseal_agent::main()
}
