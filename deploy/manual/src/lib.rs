use std::fs::{File, create_dir_all};
use std::path::Path;

use clap_complete::{Generator, Shell};

/// Writes them where they belong under a `share` folder.
pub fn write(mut command: clap::Command, share: &Path) -> std::io::Result<()> {
    command = command.disable_help_subcommand(true);
    command.build();
    let name = command.get_name().to_owned();
    let folder = |path: &str| create_dir_all(share.join(path)).map(|()| share.join(path));
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    let shells = [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/vendor-completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ];
    for (shell, path) in shells {
        let mut file = File::create(folder(path)?.join(shell.file_name(&name)))?;
        clap_complete::generate(shell, &mut command, &name, &mut file);
    }
    Ok(())
}
