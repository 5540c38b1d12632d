//! Whether new code can be made visible to other threads.
//!
//! On aarch64 Cranelift does that with `membarrier`, and panics if the call is refused, as some
//! sandboxes and seccomp profiles do.

use std::sync::LazyLock;

pub fn can_publish_code() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let can = !cfg!(target_arch = "aarch64") || can_synchronise_cores();
        if !can {
            log::warn!("The system refuses membarrier, so the evaluator runs in place of the JIT");
        }
        can
    });
    *CAN
}

fn can_synchronise_cores() -> bool {
    let commands = [
        libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE,
        libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
    ];
    // SAFETY: the call takes only integers, and touches none of the process's memory.
    commands
        .into_iter()
        .all(|command| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0)
}

#[cfg(test)]
mod tests {
    use libc::*;

    /// A seccomp filter holds only for the thread that installs it.
    #[test]
    fn a_refusal_is_noticed() {
        let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        let refused = std::thread::spawn(move || {
            let mut steps = [
                step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
                step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_membarrier as u32),
                step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
                step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
            ];
            let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            // SAFETY: the kernel copies the program during the call.
            unsafe {
                assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
                assert_eq!(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
            }
            !super::can_synchronise_cores()
        });
        assert!(refused.join().unwrap());
    }
}
