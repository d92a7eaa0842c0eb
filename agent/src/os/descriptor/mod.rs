//! Windows security descriptors, and what they mean. There is no system call here, so the
//! decisions are tested on every system.

use std::fmt;

use super::{Access, Flaw};

const READ_DATA: u32 = 0x1;
/// On a folder, the same two bits let one add a file or a folder.
const WRITE_OR_APPEND: u32 = 0x2 | 0x4;
const DELETE_CHILD: u32 = 0x40;
/// To delete it, or to change its list or its owner.
const TAKE_OVER: u32 = 0x1_0000 | 0x4_0000 | 0x8_0000;
const WRITE_ATTRIBUTES: u32 = 0x10 | 0x100;
const ANY_WRITE: u32 = WRITE_OR_APPEND | WRITE_ATTRIBUTES | DELETE_CHILD | TAKE_OVER;
const READ_AND_RUN: u32 = 0x12_00a9;
const FULL_CONTROL: u32 = 0x1f_01ff;

/// Passed on to new files and folders.
const INHERITABLE: u8 = 0x1 | 0x2;
const INHERIT_ONLY: u8 = 0x8;

/// An account or a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sid {
    authority: u64,
    count: usize,
    parts: [u32; 15],
}

/// Who owns a file or folder, and who may do what with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub owner: Option<Sid>,
    /// Whether it is cut off from what its folder passes on.
    is_protected: bool,
    /// No list at all lets everyone do everything.
    dacl: Option<Vec<Entry>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    allows: bool,
    /// Whether a condition, which is not read here, decides if it applies.
    is_conditional: bool,
    flags: u8,
    mask: u32,
    who: Sid,
}

/// What people who are not administrators can do with a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights {
    /// All of them can read it.
    pub read: bool,
    /// One of them can edit or replace it, or something that it already holds.
    pub change: bool,
    /// One of them owns it or has any write permission, even one that only its children inherit.
    pub is_shared: bool,
    /// None of them can read it.
    pub is_admin_only: bool,
}

impl Sid {
    pub const ADMINISTRATORS: Self = Self::new(5, &[32, 544]);
    const SYSTEM: Self = Self::new(5, &[18]);
    const USERS: Self = Self::new(5, &[32, 545]);

    #[allow(clippy::indexing_slicing, reason = "`parse` bounds the length")]
    const fn new(authority: u64, given: &[u32]) -> Self {
        let (mut parts, mut count) = ([0; 15], 0);
        while count < given.len() {
            parts[count] = given[count];
            count += 1;
        }
        Self {
            authority,
            count,
            parts,
        }
    }

    /// Reads the one that `bytes` starts with.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&[1, count @ ..=15, a, b, c, d, e, f], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let parts = (0..usize::from(count)).map(|index| u32_at(rest, 4 * index));
        let authority = u64::from_be_bytes([0, 0, a, b, c, d, e, f]);
        Some(Self::new(authority, &parts.collect::<Option<Vec<_>>>()?))
    }

    /// Whether it can take over the machine in any case.
    pub fn is_administrative(&self) -> bool {
        match (self.authority, self.parts()) {
            // A service, such as TrustedInstaller.
            (5, [80, ..]) => true,
            // The built-in administrator, Domain Admins and Enterprise Admins.
            (5, [21, _, _, _, 500 | 512 | 519]) => true,
            _ => [Self::SYSTEM, Self::ADMINISTRATORS].contains(self),
        }
    }

    /// Everyone, Interactive, Authenticated Users and Users.
    fn holds_every_user(&self) -> bool {
        matches!(
            (self.authority, self.parts()),
            (1, [0]) | (5, [4] | [11] | [32, 545])
        )
    }

    /// Creator Owner and Owner Rights.
    fn means_the_owner(&self) -> bool {
        matches!((self.authority, self.parts()), (3, [0] | [4]))
    }

    fn parts(&self) -> &[u32] {
        self.parts.get(..self.count).unwrap_or_default()
    }
}

impl Descriptor {
    /// What the agent sets. `admin` is Administrators, or whoever stands for them.
    pub fn wanted(admin: Sid, access: Access, is_folder: bool) -> Self {
        let mut grants = vec![
            (Sid::SYSTEM, FULL_CONTROL),
            (Sid::ADMINISTRATORS, FULL_CONTROL),
        ];
        if admin != Sid::ADMINISTRATORS {
            grants.push((admin, FULL_CONTROL));
        }
        // Windows tells a program by its name, so all that is public may be run.
        if access != Access::Private {
            grants.push((Sid::USERS, READ_AND_RUN));
        }
        let entries = grants.into_iter().map(|(who, mask)| Entry {
            allows: true,
            is_conditional: false,
            flags: if is_folder { INHERITABLE } else { 0 },
            mask,
            who,
        });
        Self {
            owner: Some(admin),
            is_protected: true,
            dacl: Some(entries.collect()),
        }
    }

    /// Reads the self-relative form, in which Windows hands descriptors over.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        const DACL_PRESENT: u32 = 0x4;
        const DACL_PROTECTED: u32 = 0x1000;
        let control = u32_at(bytes, 0)? >> 16;
        let (owner, dacl) = (u32_at(bytes, 4)? as usize, u32_at(bytes, 16)? as usize);
        Some(Self {
            owner: match owner {
                0 => None,
                _ => Some(Sid::parse(bytes.get(owner..)?)?),
            },
            is_protected: control & DACL_PROTECTED != 0,
            dacl: match dacl != 0 && control & DACL_PRESENT != 0 {
                true => Some(parse_list(bytes.get(dacl..)?)?),
                false => None,
            },
        })
    }

    pub fn is_owned_by(&self, admin: Sid) -> bool {
        self.owner
            .is_some_and(|owner| owner == admin || owner.is_administrative())
    }

    pub fn flaw(&self, admin: Sid, access: Access, is_folder: bool) -> Option<Flaw> {
        let wanted = Self::wanted(admin, access, is_folder);
        // A tool may save the same entries in another order.
        let is_alike = |(ours, theirs): (&Vec<Entry>, &Vec<Entry>)| {
            ours.len() == theirs.len() && ours.iter().all(|entry| theirs.contains(entry))
        };
        if !self.is_owned_by(admin) {
            Some(Flaw::Owner)
        } else if self.is_protected
            && wanted
                .dacl
                .as_ref()
                .zip(self.dacl.as_ref())
                .is_some_and(is_alike)
        {
            None
        } else {
            Some(Flaw::Permissions)
        }
    }

    pub fn users_rights(&self, admin: Sid, is_folder: bool) -> Rights {
        let Some(dacl) = &self.dacl else {
            return Rights {
                read: true,
                change: true,
                is_shared: true,
                is_admin_only: false,
            };
        };
        let user_entries = || {
            dacl.iter().filter(move |entry| {
                let who = entry.who;
                who != admin && !who.is_administrative() && !who.means_the_owner()
            })
        };
        let concerning = |mask: u32| {
            user_entries()
                .filter(move |entry| entry.flags & INHERIT_ONLY == 0 && entry.mask & mask != 0)
        };
        // Windows goes by the first entry that settles the matter.
        let settling = concerning(READ_DATA)
            .find(|entry| !entry.allows || entry.who.holds_every_user() && !entry.is_conditional);
        // To add to a folder changes nothing in it, and every user can add to `C:\`.
        let editing = if is_folder {
            DELETE_CHILD
        } else {
            WRITE_OR_APPEND
        };
        Rights {
            read: settling.is_some_and(|entry| entry.allows),
            // An owner can always rewrite the list.
            change: !self.is_owned_by(admin)
                || concerning(TAKE_OVER | editing).any(|entry| entry.allows),
            is_shared: !self.is_owned_by(admin)
                || user_entries().any(|entry| entry.allows && entry.mask & ANY_WRITE != 0),
            is_admin_only: self.is_owned_by(admin)
                && !concerning(READ_DATA).any(|entry| entry.allows),
        }
    }

    /// The text that Windows makes a descriptor from. It leaves conditions out.
    pub fn to_sddl(&self) -> String {
        let owner = self.owner.map(|owner| format!("O:{owner}"));
        let protected = if self.is_protected { "P" } else { "" };
        let entries = self.dacl.iter().flatten().map(|entry| {
            let kind = if entry.allows { 'A' } else { 'D' };
            let flags = match entry.flags {
                INHERITABLE => "OICI",
                _ => "",
            };
            format!("({kind};{flags};{:#x};;;{})", entry.mask, entry.who)
        });
        let (owner, entries) = (owner.unwrap_or_default(), String::from_iter(entries));
        format!("{owner}D:{protected}{entries}")
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "S-1-{}", self.authority)?;
        self.parts()
            .iter()
            .try_for_each(|part| write!(f, "-{part}"))
    }
}

fn parse_list(bytes: &[u8]) -> Option<Vec<Entry>> {
    let (count, mut rest) = (u32_at(bytes, 4)? & 0xffff, bytes.get(8..)?);
    let mut entries = Vec::new();
    for _ in 0..count {
        let &[kind, flags, low, high] = rest.first_chunk()?;
        let entry;
        (entry, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        let (allows, is_conditional) = match kind {
            0 | 9 => (true, kind == 9),
            1 | 10 => (false, kind == 10),
            // The other kinds have no effect on a file.
            _ => continue,
        };
        entries.push(Entry {
            allows,
            is_conditional,
            flags,
            mask: u32_at(entry, 4)?,
            who: Sid::parse(entry.get(8..)?)?,
        });
    }
    Some(entries)
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[cfg(test)]
mod tests;
