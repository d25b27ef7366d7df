//! Lists a container's open files with the image's own `stat`.
//!
//! Our own program could see them from another container only with `SYS_PTRACE`, which we do not
//! give to the containers that it runs in.

use std::collections::HashMap;

use agent::{Medium, OpenFile};
use units::Bytes;

use super::api::{DockerContainer, EngineError};

/// This script prints three lines for each open file: its size and ids, its filesystem's type, and
/// its name. FUSE's cache may give no blocks for a file that is being written, so GNU's `stat` is
/// told to skip that cache.
const LIST: &str = "fresh=--cached=never; stat $fresh / >/dev/null || fresh=; \
                    stat $fresh -Lc 'file %n %h %b %B %d %i' /proc/[0-9]*/fd/*; \
                    stat -Lfc 'type %n %t' /proc/[0-9]*/fd/*; \
                    stat -c 'name %n %N' /proc/[0-9]*/fd/*";

/// Returns the size of the removed files that `user` can see, or `None` if the image has no `stat`.
pub async fn removed_bytes(
    container: &DockerContainer,
    user: Option<String>,
) -> Result<Option<Bytes>, EngineError> {
    let listing = container.run_script(LIST, user).await?;
    Ok(listing.map(|listing| OpenFile::removed_bytes(parse(&listing))))
}

fn parse(listing: &str) -> impl Iterator<Item = OpenFile> {
    let number = |text: &str| text.parse::<u64>().unwrap_or(0);
    let mut by_descriptor = HashMap::new();
    for line in listing.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["file", descriptor, links, blocks, block_size, device, inode] => {
                let file = OpenFile {
                    id: (number(device), number(inode)),
                    allocated: Bytes(number(blocks).saturating_mul(number(block_size))),
                    link_count: number(links),
                    ..OpenFile::default()
                };
                by_descriptor.insert(descriptor, file);
            }
            ["type", descriptor, hex] => {
                if let Some(file) = by_descriptor.get_mut(descriptor) {
                    file.medium = Medium::of_type(u32::from_str_radix(hex, 16).unwrap_or(0));
                }
            }
            ["name", descriptor, .., last_word] => {
                if let Some(file) = by_descriptor.get_mut(descriptor) {
                    file.is_named_deleted = last_word.starts_with("(deleted)");
                }
            }
            _ => {}
        }
    }
    by_descriptor.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_removed_file_once_and_none_in_memory() {
        let listing = "file a 0 8 512 1 5\nfile b 0 8 512 1 5\nfile c 1 8 512 1 6\n\
                       file d 0 8 512 2 7\ntype a 794c7630\ntype d 1021994";
        assert_eq!(OpenFile::removed_bytes(parse(listing)), Bytes(4096));
    }
}
