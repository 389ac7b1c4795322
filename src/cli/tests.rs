use clap::CommandFactory;

use super::args::Args;

#[test]
fn the_flags_do_not_clash() {
    Args::command().debug_assert();
}
