//! `deconf completions`

use clap::CommandFactory;

/// Print a script that completes commands and flags in your shell
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf completions bash > ~/.local/share/bash-completion/completions/deconf")]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: CompletionsArgs) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "deconf", &mut script);
    super::terminal::print_out(&script)
}
