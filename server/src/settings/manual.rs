//! `corewood manual DIR` and `corewood completions SHELL`, which are for packages.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Parser;
use clap_complete::Shell;

use super::declaration;

#[derive(Debug, Parser)]
#[command(name = "corewood")]
pub enum Extra {
    /// Write the man page to a directory
    Manual { directory: PathBuf },
    /// Print the script that completes the flags in a shell
    Completions { shell: Shell },
}

impl Extra {
    /// The one that `args` ask for, if any. Exits if they are malformed.
    pub fn asked_for(args: &[OsString]) -> Option<Self> {
        let is_asked = args
            .get(1)
            .and_then(|it| it.to_str())
            .is_some_and(<Self as clap::Subcommand>::has_subcommand);
        is_asked.then(|| Self::parse_from(args))
    }

    pub fn write(self) -> io::Result<()> {
        let mut command = declaration::command();
        match self {
            Self::Manual { directory } => {
                std::fs::create_dir_all(&directory)?;
                clap_mangen::generate_to(command, directory)
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command, "corewood", &mut script);
                io::stdout().write_all(&script)
            }
        }
    }
}
