//! A container's users and groups.

use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::Question;

/// The texts of a container's /etc/passwd and /etc/group.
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

/// The user and the groups that a process runs as.
#[derive(Debug, PartialEq)]
struct Identity {
    pub uid: u32,
    pub gid: u32,
    other_groups: Vec<u32>,
    pub home: String,
}

#[derive(Serialize, Deserialize)]
pub struct ReadAccounts;

impl Question for ReadAccounts {
    type Answer = Accounts;
    const PURPOSE: &str = "read the image's users";

    fn answer(self) -> io::Result<Accounts> {
        Ok(Accounts::of_this_container())
    }
}

/// One line of /etc/passwd.
struct User<'a> {
    name: &'a str,
    uid: u32,
    primary_gid: Option<u32>,
    home: Option<&'a str>,
}

/// One line of /etc/group.
struct Group<'a> {
    name: &'a str,
    gid: u32,
    members: Vec<&'a str>,
}

impl Accounts {
    pub const USERS_FILE: &str = "/etc/passwd";
    pub const GROUPS_FILE: &str = "/etc/group";

    fn of_this_container() -> Self {
        Self {
            users: fs::read_to_string(Self::USERS_FILE).unwrap_or_default(),
            groups: fs::read_to_string(Self::GROUPS_FILE).unwrap_or_default(),
        }
    }

    /// Returns the uid and the gid for a file whose owner is `USER[:GROUP]`.
    ///
    /// Without a group, a named user's primary group is taken, and a bare number stands for both.
    pub fn ids_of(&self, owner: &str) -> Result<(u32, u32), UnknownName> {
        let (user, group) = split_user_and_group(owner);
        let (uid, primary_gid) = self.look_up_user(user)?;
        let given_gid = group.map(|group| self.look_up_group(group)).transpose()?;
        Ok((uid, given_gid.unwrap_or(primary_gid)))
    }

    /// Decides who a process of `USER[:GROUP]` runs as, in the way of container runtimes.
    ///
    /// A user who is not listed has group 0, and a given group replaces all of the user's own.
    fn identity_of(&self, user: &str) -> Result<Identity, UnknownName> {
        let (uid, given_gid) = self.ids_of(user)?;
        let listed = self.users().find(|user| user.uid == uid && user.home.is_some());
        let home = listed.as_ref().and_then(|user| user.home).unwrap_or("/").to_owned();
        if user.contains(':') {
            return Ok(Identity { uid, gid: given_gid, other_groups: Vec::new(), home });
        }
        let Some(listed) = listed else {
            return Ok(Identity { uid, gid: 0, other_groups: Vec::new(), home });
        };
        let memberships = self.groups().filter(|group| group.members.contains(&listed.name));
        let other_groups = memberships.map(|group| group.gid).collect();
        Ok(Identity { uid, gid: listed.primary_gid.unwrap_or(0), other_groups, home })
    }

    /// Returns the user's uid and primary gid.
    fn look_up_user(&self, name: &str) -> Result<(u32, u32), UnknownName> {
        if let Some(id) = id_without_lookup(name) {
            return Ok((id, id));
        }
        match self.users().find(|user| user.name == name) {
            Some(user) => Ok((user.uid, user.primary_gid.unwrap_or(user.uid))),
            None => Err(UnknownName { name: name.to_owned(), list: Self::USERS_FILE }),
        }
    }

    fn look_up_group(&self, name: &str) -> Result<u32, UnknownName> {
        let listed = || Some(self.groups().find(|group| group.name == name)?.gid);
        let gid = id_without_lookup(name).or_else(listed);
        gid.ok_or_else(|| UnknownName { name: name.to_owned(), list: Self::GROUPS_FILE })
    }

    fn users(&self) -> impl Iterator<Item = User<'_>> {
        self.users.lines().filter_map(|line| {
            let fields: Vec<&str> = line.split(':').collect();
            Some(User {
                name: fields[0],
                uid: fields.get(2)?.parse().ok()?,
                primary_gid: fields.get(3).and_then(|gid| gid.parse().ok()),
                home: fields.get(5).copied(),
            })
        })
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.groups.lines().filter_map(|line| {
            let fields: Vec<&str> = line.split(':').collect();
            Some(Group {
                name: fields[0],
                gid: fields.get(2)?.parse().ok()?,
                members: fields.get(3).map(|list| list.split(',').collect()).unwrap_or_default(),
            })
        })
    }
}

fn split_user_and_group(text: &str) -> (&str, Option<&str>) {
    text.split_once(':').map_or((text, None), |(user, group)| (user, Some(group)))
}

/// A number is its own id, and `root` is 0 even in an image with no accounts.
fn id_without_lookup(name: &str) -> Option<u32> {
    if name == "root" { Some(0) } else { name.parse().ok() }
}

/// Switches this thread to `user`, and returns the new value for `HOME` if that must change.
pub(crate) fn become_user(user: &str, kept_groups: &[u32]) -> io::Result<Option<String>> {
    let accounts = Accounts::of_this_container();
    let identity_of = |user: &str| accounts.identity_of(user).map_err(io::Error::other);
    let mut identity = identity_of(user)?;
    identity.other_groups.extend(kept_groups);
    let own_uid = rustix::process::geteuid().as_raw();
    if identity.uid == own_uid {
        return Ok(None);
    }
    switch_to(&identity)?;
    // The runtime chose `HOME` for the old user. One that the workload or the image set is kept.
    let runtimes_choice = identity_of(&own_uid.to_string())?.home;
    let is_runtimes_choice = env::var("HOME").ok().is_none_or(|home| home == runtimes_choice);
    Ok(is_runtimes_choice.then_some(identity.home))
}

/// Takes on the given user and groups. The change reaches only this thread, and the processes that
/// it starts.
#[cfg(target_os = "linux")]
fn switch_to(Identity { uid, gid, other_groups, .. }: &Identity) -> io::Result<()> {
    use rustix::process::{Gid, Uid};
    use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

    let groups: Vec<_> = other_groups.iter().copied().map(Gid::from_raw).collect();
    let switched = set_thread_groups(&groups)
        .and_then(|()| set_thread_gid(Gid::from_raw(*gid)))
        .and_then(|()| set_thread_uid(Uid::from_raw(*uid)));
    switched.map_err(|error| io::Error::other(format!("cannot become user {uid}: {error}")))
}

#[cfg(not(target_os = "linux"))]
fn switch_to(_: &Identity) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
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
