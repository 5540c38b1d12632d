//! Checks whether the system allows newly compiled code to be made visible to other threads.
//!
//! On aarch64, Cranelift does that with the `membarrier` system call, and panics if the call fails.
//! Some sandboxes and seccomp profiles refuse it.

use std::sync::LazyLock;

/// Whether compiled code can be used in this process. The check runs only once.
pub fn can_publish_code() -> bool {
    static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let is_allowed = !cfg!(target_arch = "aarch64") || can_synchronise_cores();
        if !is_allowed {
            log::warn!("The system refuses membarrier, so the evaluator runs in place of the JIT");
        }
        is_allowed
    });
    *IS_ALLOWED
}

fn can_synchronise_cores() -> bool {
    let commands = [
        libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE,
        libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
    ];
    // SAFETY: the system call takes only integers, and touches none of the process's memory.
    commands
        .into_iter()
        .all(|command| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0)
}

#[cfg(test)]
mod tests {
    use libc::*;

    /// A seccomp filter applies only to the thread that installs it, so this test uses a new
    /// thread.
    #[test]
    fn a_refusal_is_noticed() {
        let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
        let refused = std::thread::spawn(move || {
            // Load the system call's number. Refuse `membarrier`, and allow any other call.
            let mut instructions = [
                instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
                instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_membarrier as u32),
                instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
                instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
            ];
            let program =
                sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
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
