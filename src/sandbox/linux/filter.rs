//! The seccomp filter of one command: which calls are refused, and which go to the broker.

use libc::*;

use super::Plan;
use super::broker::files::{self, Kind};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
/// No call matches, so the trial fails and nothing runs half confined.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURE: u32 = 0;

/// `file_setattr`, and the last call that this filter knows. Later ones, and x32's, seem absent.
const NEWEST_CALL: c_long = 469;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_OPEN_TREE_ATTR: c_long = 467;

const ALLOW: u32 = SECCOMP_RET_ALLOW;
const ASK: u32 = SECCOMP_RET_USER_NOTIF;
const REFUSE: u32 = SECCOMP_RET_ERRNO | EPERM as u32;
/// Programs fall back to an older way when they get these two.
const ABSENT: u32 = SECCOMP_RET_ERRNO | ENOSYS as u32;
const UNSUPPORTED: u32 = SECCOMP_RET_ERRNO | EOPNOTSUPP as u32;

const MOUNTING: &[c_long] = &[
    SYS_mount,
    SYS_umount2,
    SYS_move_mount,
    SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    SYS_mount_setattr,
    SYS_fsopen,
    SYS_fspick,
    SYS_pivot_root,
    SYS_chroot,
];
const KEYRINGS: &[c_long] = &[SYS_keyctl, SYS_add_key, SYS_request_key];
const SHARED_IPC: &[c_long] = &[
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_mq_open,
    SYS_mq_unlink,
];
const ATTRIBUTES: &[c_long] = &[
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_SETXATTRAT,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
    NEWEST_CALL,
];
/// These change a file that is open only for reading: its flags, its generation, or fs-verity.
const ATTRIBUTE_REQUESTS: [u32; 5] =
    [0x4008_6602, 0x401C_5820, 0x4008_7602, 0x4008_6604, 0x4080_6685];
/// `FIOSETOWN` and `SIOCSPGRP`, which aim `SIGIO` at a process.
const OWNER_REQUESTS: [u32; 2] = [0x8901, 0x8902];
const F_SETOWN_EX: c_int = 15;
/// The calls whose first argument is the process to signal.
pub const SIGNALLING: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];

/// A condition on the low half of an argument, given by its index.
#[derive(Clone, Copy)]
enum Test {
    Is(usize, c_int),
    HasAny(usize, c_int),
    /// The type of a socket, without its flags.
    Type(c_int),
}
use Test::{HasAny, Is, Type};

/// The first rule that matches decides.
struct Filter(Vec<sock_filter>);

pub fn build(plan: &Plan) -> Vec<sock_filter> {
    let mut filter = Filter::new();
    filter.all(MOUNTING, REFUSE);
    // Work done through a ring passes no filter, and `openat2` keeps its flags out of sight.
    filter.all(&[SYS_io_uring_setup, SYS_openat2], ABSENT);
    filter.all(KEYRINGS, ABSENT);
    filter.sockets(plan);
    if plan.kernel.broker {
        filter.files(plan);
    }
    if !plan.kernel.namespaces {
        filter.what_landlock_misses(plan);
    }
    filter.push(BPF_RET | BPF_K, ALLOW, 0, 0);
    filter.0
}

impl Filter {
    fn sockets(&mut self, plan: &Plan) {
        // A datagram names its receiver where no filter can read it, so only streams are allowed.
        for kind in [SOCK_STREAM, SOCK_SEQPACKET] {
            self.rule(SYS_socketpair, &[Is(0, AF_UNIX), Type(kind)], ALLOW);
            if plan.kernel.sockets {
                self.rule(SYS_socket, &[Is(0, AF_UNIX), Type(kind)], ALLOW);
            }
        }
        self.rule(SYS_socket, &[Is(0, AF_NETLINK), Is(2, NETLINK_ROUTE)], ALLOW);
        let open = plan.network || plan.kernel.namespaces;
        for family in [AF_INET, AF_INET6] {
            if open {
                self.rule(SYS_socket, &[Is(0, family)], ALLOW);
            } else if plan.kernel.sockets {
                for protocol in [0, IPPROTO_TCP] {
                    self.rule(
                        SYS_socket,
                        &[Is(0, family), Type(SOCK_STREAM), Is(2, protocol)],
                        ALLOW,
                    );
                }
            }
        }
        self.all(&[SYS_socket, SYS_socketpair], REFUSE);
        if plan.kernel.sockets {
            self.rule(SYS_connect, &[], ASK);
        }
        if plan.kernel.sockets && !open {
            self.rule(SYS_listen, &[], ASK);
            // This flag connects without `connect`.
            for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
                self.rule(call, &[HasAny(flags, MSG_FASTOPEN)], UNSUPPORTED);
            }
        }
    }

    fn files(&mut self, plan: &Plan) {
        let reads = plan.watches_reads();
        let writes = !plan.brokered.is_empty();
        let metadata = !plan.kernel.namespaces || writes;
        if metadata {
            self.all(ATTRIBUTES, UNSUPPORTED);
        }
        for &(call, kind) in files::CALLS.iter().chain(files::OLDER_CALLS) {
            match kind {
                Kind::Open { flags } if writes && !reads => {
                    self.rule(call, &[HasAny(flags, files::WRITING)], ASK);
                }
                Kind::Open { .. } | Kind::Entry if writes => self.rule(call, &[], ASK),
                Kind::Probe { mode } if writes && plan.kernel.namespaces => {
                    self.rule(call, &[HasAny(mode, W_OK)], ASK);
                }
                Kind::Metadata if metadata => self.rule(call, &[], ASK),
                _ => {}
            }
        }
    }

    fn what_landlock_misses(&mut self, plan: &Plan) {
        self.all(SHARED_IPC, REFUSE);
        for request in ATTRIBUTE_REQUESTS {
            self.rule(SYS_ioctl, &[Is(1, request as c_int)], REFUSE);
        }
        // A lowered limit can end another process.
        self.rule(SYS_prlimit64, &[HasAny(0, !0)], REFUSE);
        if !plan.kernel.signals {
            self.all(SIGNALLING, ASK);
            self.rule(SYS_pidfd_send_signal, &[], ABSENT);
            for command in [F_SETOWN, F_SETOWN_EX] {
                self.rule(SYS_fcntl, &[Is(1, command)], REFUSE);
            }
            for request in OWNER_REQUESTS {
                self.rule(SYS_ioctl, &[Is(1, request as c_int)], REFUSE);
            }
        }
    }

    fn new() -> Self {
        let mut filter = Self(Vec::new());
        filter.load(std::mem::offset_of!(seccomp_data, arch));
        filter.push(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
        filter.push(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS, 0, 0);
        filter.load(std::mem::offset_of!(seccomp_data, nr));
        filter.push(BPF_JMP | BPF_JGT | BPF_K, NEWEST_CALL as u32, 0, 1);
        filter.push(BPF_RET | BPF_K, ABSENT, 0, 0);
        filter
    }

    fn all(&mut self, calls: &[c_long], verdict: u32) {
        calls.iter().for_each(|call| self.rule(*call, &[], verdict));
    }

    /// Each rule finds the call's number in the accumulator, and leaves it there.
    fn rule(&mut self, call: c_long, tests: &[Test], verdict: u32) {
        const TEST_LENGTH: usize = 3;
        let to_end = |tests_left: usize| (tests_left * TEST_LENGTH + 1) as u8;
        self.push(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 0, to_end(tests.len()));
        for (index, test) in tests.iter().enumerate() {
            let (argument, mask, jump, value) = match *test {
                Is(argument, value) => (argument, !0, BPF_JEQ, value),
                HasAny(argument, bits) => (argument, !0, BPF_JSET, bits),
                Type(kind) => (1, 0xF, BPF_JEQ, kind),
            };
            self.load(std::mem::offset_of!(seccomp_data, args) + argument * size_of::<u64>());
            self.push(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
            self.push(BPF_JMP | jump | BPF_K, value as u32, 0, to_end(tests.len() - index - 1));
        }
        self.push(BPF_RET | BPF_K, verdict, 0, 0);
        if !tests.is_empty() {
            self.load(std::mem::offset_of!(seccomp_data, nr));
        }
    }

    fn load(&mut self, offset: usize) {
        self.push(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    }

    fn push(&mut self, code: u32, k: u32, jt: u8, jf: u8) {
        self.0.push(sock_filter { code: code as u16, jt, jf, k });
    }
}
