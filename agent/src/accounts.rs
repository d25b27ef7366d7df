//! A container's users and groups.

use std::fs;

use serde::{Deserialize, Serialize};

/// The texts of its /etc/passwd and /etc/group.
#[derive(Default, Serialize, Deserialize)]
pub struct Accounts {
    pub users: String,
    pub groups: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{name}` is not in the image's {list}: give a number")]
pub struct UnknownName {
    name: String,
    list: &'static str,
}

/// Who a process runs as.
#[derive(Debug, PartialEq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub other_groups: Vec<u32>,
    pub home: String,
}

impl Accounts {
    pub fn of_this_container() -> Self {
        let [users, groups] =
            ["/etc/passwd", "/etc/group"].map(|path| fs::read_to_string(path).unwrap_or_default());
        Self { users, groups }
    }

    /// For a file. A user with no group gets their primary one; a bare number stands for both.
    pub fn ids_of(&self, owner: &str) -> Result<(u32, u32), UnknownName> {
        let (user, group) = split(owner);
        let (uid, primary) = look_up(&self.users, "/etc/passwd", user)?;
        let gid = group.map(|group| look_up(&self.groups, "/etc/group", group)).transpose()?;
        Ok((uid, gid.map_or(primary, |found| found.0)))
    }

    /// For a process, as container runtimes decide it: a user who is not listed has group 0.
    pub fn identity_of(&self, user: &str) -> Result<Identity, UnknownName> {
        let ((uid, given_gid), has_group) = (self.ids_of(user)?, split(user).1.is_some());
        let entry = rows(&self.users).find(|row| row.len() > 5 && row[2].parse() == Ok(uid));
        let is_member = |row: &Vec<&str>| {
            let members = row.get(3).into_iter().flat_map(|list| list.split(','));
            !has_group
                && members.into_iter().any(|name| entry.as_ref().is_some_and(|e| e[0] == name))
        };
        let primary = entry.as_ref().and_then(|row| row[3].parse().ok());
        Ok(Identity {
            uid,
            gid: if has_group { given_gid } else { primary.unwrap_or(0) },
            other_groups: rows(&self.groups)
                .filter(is_member)
                .flat_map(|row| row[2].parse())
                .collect(),
            home: entry.as_ref().map_or("/", |row| row[5]).to_owned(),
        })
    }
}

fn split(user: &str) -> (&str, Option<&str>) {
    user.split_once(':').map_or((user, None), |(user, group)| (user, Some(group)))
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split(':').collect())
}

/// The third and fourth fields of `name`'s line, or the third twice.
fn look_up(text: &str, list: &'static str, name: &str) -> Result<(u32, u32), UnknownName> {
    if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
        return Ok((id, id));
    }
    let ids = rows(text).filter(|row| row[0] == name).find_map(|row| {
        let id = row.get(2)?.parse().ok()?;
        Some((id, row.get(3).and_then(|gid| gid.parse().ok()).unwrap_or(id)))
    });
    ids.ok_or_else(|| UnknownName { name: name.to_owned(), list })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_gets_its_users_groups_and_home() {
        let accounts = Accounts {
            users: "app:x:1000:1001::/home/app:/bin/sh".into(),
            groups: "app:x:1001:\nstaff:x:50:other,app".into(),
        };
        let ids = |user| accounts.identity_of(user).map(|i| (i.uid, i.gid, i.other_groups, i.home));
        assert_eq!(ids("app").unwrap(), (1000, 1001, vec![50], "/home/app".into()));
        assert_eq!(ids("1000:staff").unwrap(), (1000, 50, vec![], "/home/app".into()));
        assert_eq!(ids("7").unwrap(), (7, 0, vec![], "/".into()));
        assert!(ids("nobody").is_err());
    }
}
