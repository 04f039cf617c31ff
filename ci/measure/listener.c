/* listener COMMAND...: the empty listener. It traps the calls that wtjail traps, looks at nothing, and lets each go on.
 * No broker can be faster. Built with -DREADS, it traps opens for reading too, as wtjail does under `guarded`. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1
#define WAIT_KILLABLE_RECV (1 << 5)
#define SYS_FCHMODAT2 452

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define NOTIFY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define TRAP(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), NOTIFY
#ifdef READS
#define TRAP_IF_WRITING(call, flags) TRAP(call)
#else
#define TRAP_IF_WRITING(call, flags) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4), LOAD(args[flags]), \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1), NOTIFY, ALLOW
#endif

static struct sock_filter filter[] = {
    LOAD(nr), TRAP_IF_WRITING(SYS_openat, 2), TRAP(SYS_openat2), TRAP(SYS_truncate), TRAP(SYS_mkdirat), TRAP(SYS_mknodat),
    TRAP(SYS_bind), TRAP(SYS_connect), TRAP(SYS_symlinkat), TRAP(SYS_unlinkat), TRAP(SYS_renameat), TRAP(SYS_renameat2), TRAP(SYS_linkat),
    TRAP(SYS_fchmod), TRAP(SYS_fchmodat), TRAP(SYS_FCHMODAT2), TRAP(SYS_fchown), TRAP(SYS_fchownat), TRAP(SYS_utimensat),
    TRAP(SYS_setxattr), TRAP(SYS_lsetxattr), TRAP(SYS_fsetxattr),
#ifdef __x86_64__
    TRAP_IF_WRITING(SYS_open, 1), TRAP(SYS_creat), TRAP(SYS_mkdir), TRAP(SYS_symlink), TRAP(SYS_unlink), TRAP(SYS_rmdir),
    TRAP(SYS_rename), TRAP(SYS_link), TRAP(SYS_chmod), TRAP(SYS_chown), TRAP(SYS_lchown), TRAP(SYS_utime), TRAP(SYS_utimes),
#endif
    ALLOW,
};

static void *answer(void *listener) {
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
        struct seccomp_notif_resp response = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
    return NULL;
}

int main(int count, char **arguments) {
    /* This process is under the filter too, but makes none of the calls. */
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV, &program);
    if (count < 2 || listener < 0) return 125;
    ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
    if (fork() == 0) return execvp(arguments[1], arguments + 1), 127;
    pthread_t thread;
    int status;
    return pthread_create(&thread, NULL, answer, &listener) || wait(&status) < 0 || status != 0;
}
