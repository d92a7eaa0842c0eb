//! Reads and sets owners and DACLs. What they mean is [`Descriptor`]'s business.

use std::ffi::{OsStr, c_void};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    AdjustTokenPrivileges, CheckTokenMembership, CreateWellKnownSid, DACL_SECURITY_INFORMATION,
    GetKernelObjectSecurity, GetTokenInformation, LookupPrivilegeValueW,
    OWNER_SECURITY_INFORMATION, SE_BACKUP_NAME, SE_PRIVILEGE_ENABLED, SE_RESTORE_NAME,
    SE_TAKE_OWNERSHIP_NAME, SetKernelObjectSecurity, TOKEN_ADJUST_PRIVILEGES, TOKEN_PRIVILEGES,
    TOKEN_QUERY, TOKEN_USER, TokenUser, WinBuiltinAdministratorsSid,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, READ_CONTROL, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, is_one_of, nt, wide};
use crate::os::descriptor::{Descriptor, Rights, Sid};
use crate::os::{Access, Flaw};

/// Wine does not read back the descriptor that was set, so a build for it believes them all.
const TRUSTS_ALL: bool = cfg!(feature = "test-under-wine");
const _: () = assert!(
    !TRUSTS_ALL || cfg!(debug_assertions),
    "a release build must check DACLs"
);

const OWNER_AND_DACL: u32 = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;

/// The Administrators group, or whoever stands for it.
#[derive(Clone, Copy, Debug)]
pub struct Admin(Sid);

/// A descriptor in the self-relative form, aligned as the system needs it.
pub struct RawDescriptor(Vec<u32>);

/// Turns on the privileges that get an administrator past any DACL and let it set any owner.
pub fn prepare_process() {
    let Ok(token) = token(TOKEN_ADJUST_PRIVILEGES) else {
        return;
    };
    for name in [SE_BACKUP_NAME, SE_RESTORE_NAME, SE_TAKE_OWNERSHIP_NAME] {
        let mut wanted = TOKEN_PRIVILEGES {
            PrivilegeCount: 1,
            ..Default::default()
        };
        let [privilege] = &mut wanted.Privileges;
        privilege.Attributes = SE_PRIVILEGE_ENABLED;
        // An ordinary user has none of them, and goes on without.
        // SAFETY: the name ends in a zero, and every other pointer is null or to a live value.
        unsafe {
            if LookupPrivilegeValueW(null(), name, &mut privilege.Luid) != 0 {
                AdjustTokenPrivileges(token.as_raw_handle(), 0, &wanted, 0, null_mut(), null_mut());
            }
        }
    }
}

impl Admin {
    pub const SYSTEM: Self = Self(Sid::ADMINISTRATORS);

    /// The owner of `folder`, or the caller if it is yet to be made.
    pub fn owner_of(folder: &Path) -> io::Result<Self> {
        match open_to_examine(folder, 0) {
            Ok(folder) => {
                let owner = read(&folder)?.owner;
                Ok(owner
                    .filter(|owner| !owner.is_administrative())
                    .map_or(Self::SYSTEM, Self))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Self::caller(),
            Err(error) => Err(error),
        }
    }

    pub(super) fn caller() -> io::Result<Self> {
        if is_elevated() {
            return Ok(Self::SYSTEM);
        }
        #[repr(C)]
        struct Answer(TOKEN_USER, [u8; 68]);

        let (token, mut answer) = (token(TOKEN_QUERY)?, Answer(TOKEN_USER::default(), [0; _]));
        let (start, size) = ((&raw mut answer).cast(), size_of::<Answer>() as u32);
        // SAFETY: the handle is open, and the buffer is aligned and has the size given.
        check(unsafe {
            GetTokenInformation(token.as_raw_handle(), TokenUser, start, size, &mut 0)
        })?;
        // The SID is written behind the pointer to it.
        let offset = answer
            .0
            .User
            .Sid
            .addr()
            .checked_sub(answer.1.as_ptr().addr());
        let sid = offset.and_then(|offset| Sid::parse(answer.1.get(offset..)?));
        sid.map(Self).ok_or(ErrorKind::InvalidData.into())
    }

    /// Whether this process can write what must belong to this account.
    pub fn is_caller(self) -> bool {
        is_elevated() || Self::caller().is_ok_and(|caller| caller.0 == self.0)
    }

    pub fn owns(self, file: &File) -> io::Result<bool> {
        Ok(TRUSTS_ALL || read(file)?.is_owned_by(self.0))
    }

    pub fn flaw(self, file: &File, access: Access) -> io::Result<Option<Flaw>> {
        let flaw = read(file)?.flaw(self.0, access, file.metadata()?.is_dir());
        Ok(flaw.filter(|_| !TRUSTS_ALL))
    }

    /// Removes every [`Flaw`].
    pub fn protect(self, file: &File, access: Access) -> io::Result<()> {
        self.descriptor(access, file.metadata()?.is_dir())?
            .set_on(file)
    }

    /// A link at `path` is judged itself, and not followed.
    pub fn users_rights(self, path: &Path) -> io::Result<Rights> {
        let file = open_to_examine(path, FILE_FLAG_OPEN_REPARSE_POINT)?;
        let rights = read(&file)?.users_rights(self.0, file.metadata()?.is_dir());
        Ok(Rights {
            read: rights.read || TRUSTS_ALL,
            change: rights.change && !TRUSTS_ALL,
            is_shared: rights.is_shared && !TRUSTS_ALL,
            is_admin_only: rights.is_admin_only && !TRUSTS_ALL,
        })
    }

    pub(super) fn descriptor(self, access: Access, is_folder: bool) -> io::Result<RawDescriptor> {
        RawDescriptor::from_sddl(&Descriptor::wanted(self.0, access, is_folder).to_sddl())
    }
}

pub(super) fn copy(from: &File, to: &File) -> io::Result<()> {
    RawDescriptor::of(&nt::open(from, OsStr::new(""), READ_CONTROL)?)?.set_on(to)
}

impl RawDescriptor {
    fn from_sddl(text: &str) -> io::Result<Self> {
        let (text, mut made, mut size) = (wide(text), null_mut(), 0);
        // SAFETY: the text ends in a zero. On success the system has allocated `size` bytes, which
        // are copied to a buffer that is at least as long, and freed once.
        unsafe {
            check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut made,
                &mut size,
            ))?;
            let mut words = vec![0u32; size.div_ceil(4) as usize];
            made.copy_to_nonoverlapping(words.as_mut_ptr().cast(), size as usize);
            LocalFree(made);
            Ok(Self(words))
        }
    }

    fn of(file: &File) -> io::Result<Self> {
        let mut size = 256u32;
        loop {
            let mut words = vec![0u32; size.div_ceil(4) as usize];
            let (handle, start) = (file.as_raw_handle(), words.as_mut_ptr().cast());
            // SAFETY: the handle is open, and the buffer has at least the size given.
            match check(unsafe {
                GetKernelObjectSecurity(handle, OWNER_AND_DACL, start, size, &mut size)
            }) {
                Err(error) if is_one_of(&error, &[ERROR_INSUFFICIENT_BUFFER]) => {}
                result => return result.map(|()| Self(words)),
            }
        }
    }

    /// Like `chmod`, this changes the one file or folder, and nothing in it.
    fn set_on(&self, file: &File) -> io::Result<()> {
        // An owner who is no administrator can set the list, and needs that to set the owner.
        let parts = match is_elevated() {
            true => (WRITE_DAC | WRITE_OWNER, OWNER_AND_DACL),
            false => (WRITE_DAC, DACL_SECURITY_INFORMATION),
        };
        let file = nt::open(file, OsStr::new(""), parts.0)?;
        // SAFETY: the handle is open, and the system made the descriptor, which it only reads.
        check(unsafe { SetKernelObjectSecurity(file.as_raw_handle(), parts.1, self.as_ptr()) })
    }

    fn parse(&self) -> io::Result<Descriptor> {
        let bytes: Vec<_> = self.0.iter().flat_map(|word| word.to_ne_bytes()).collect();
        Descriptor::parse(&bytes).ok_or(io::Error::other("its security descriptor is malformed"))
    }

    pub fn as_ptr(&self) -> *mut c_void {
        self.0.as_ptr().cast_mut().cast()
    }
}

fn read(file: &File) -> io::Result<Descriptor> {
    RawDescriptor::of(file)?.parse()
}

fn open_to_examine(path: &Path, flags: u32) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options
        .access_mode(READ_CONTROL)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags);
    options.open(path)
}

/// An administrator who has not elevated is in the group for denials only, and so is not found.
fn is_elevated() -> bool {
    let (mut sid, mut size, mut is_member) = ([0u32; 4], 16, 0);
    let sid = sid.as_mut_ptr().cast();
    // SAFETY: the buffer has the size given, and holds a SID once the first call has succeeded.
    unsafe {
        CreateWellKnownSid(WinBuiltinAdministratorsSid, null_mut(), sid, &mut size) != 0
            && CheckTokenMembership(null_mut(), sid, &mut is_member) != 0
            && is_member != 0
    }
}

fn token(rights: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the pointer leads to a live value. On success the handle is open and nobody else's.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), rights, &mut token))?;
        Ok(OwnedHandle::from_raw_handle(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_makes_of_our_text_what_we_meant() {
        for (access, is_folder) in [
            (Access::Public, true),
            (Access::Public, false),
            (Access::Private, false),
        ] {
            let made = Admin::SYSTEM.descriptor(access, is_folder).unwrap();
            assert_eq!(
                made.parse().unwrap(),
                Descriptor::wanted(Sid::ADMINISTRATORS, access, is_folder)
            );
        }
    }

    #[test]
    #[cfg_attr(
        feature = "test-under-wine",
        ignore = "needs a system that keeps DACLs"
    )]
    fn a_loosened_dacl_is_seen_and_repaired() {
        let folder = tempfile::tempdir().unwrap();
        let (admin, path) = (Admin::caller().unwrap(), folder.path().join("file"));
        let file = File::create(&path).unwrap();
        let loose = format!("O:{}D:P(A;;FA;;;WD)", admin.0);
        RawDescriptor::from_sddl(&loose)
            .unwrap()
            .set_on(&file)
            .unwrap();
        assert_eq!(
            admin.flaw(&file, Access::Public).unwrap(),
            Some(Flaw::Permissions)
        );
        assert!(admin.users_rights(&path).unwrap().change);

        admin.protect(&file, Access::Public).unwrap();
        assert_eq!(admin.flaw(&file, Access::Public).unwrap(), None);
        assert_eq!(
            admin.users_rights(&path).unwrap(),
            Rights {
                read: true,
                change: false,
                is_shared: false,
                is_admin_only: false,
            }
        );
    }
}
