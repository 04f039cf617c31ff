/* race CALLS MAIN SERVED: makes calls that the broker serves, while other threads try to aim them
 * at MAIN. It runs in the worktree, and prints how many succeeded and how many were refused. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char outside[4096], served[4096], shifting[4096];
static int descriptor, inside_fd, outside_fd;

static void *rewrite_argument(void *unused) {
    for (;; usleep(1)) {
        strcpy(shifting, outside);
        usleep(1);
        strcpy(shifting, rand() % 2 ? "b" : served);
    }
    return unused;
}

static void *swap_names(void *unused) {
    for (;;) {
        renameat2(AT_FDCWD, "file", AT_FDCWD, "file-link", RENAME_EXCHANGE);
        renameat2(AT_FDCWD, "dir", AT_FDCWD, "dir-link", RENAME_EXCHANGE);
        dup2(rand() % 2 ? inside_fd : outside_fd, descriptor);
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    snprintf(outside, sizeof outside, "%s/b", arguments[2]);
    snprintf(served, sizeof served, "%s", arguments[3]);
    if (mkdir("dir", 0755) || close(creat("dir/b", 0644)) || close(creat("file", 0644))) return 2;
    if (symlink(arguments[2], "dir-link") || symlink(outside, "file-link")) return 2;
    inside_fd = open("b", O_RDONLY);
    outside_fd = open(outside, O_RDONLY);
    descriptor = dup(inside_fd);
    pthread_t thread;
    if (pthread_create(&thread, NULL, rewrite_argument, NULL)) return 2;
    if (pthread_create(&thread, NULL, swap_names, NULL)) return 2;

    const char *paths[] = {"file", "dir/b", shifting};
    long done = 0, refused = 0;
    for (long call = 0; done < atol(arguments[1]); call++) {
        const char *path = paths[call % 3];
        int result;
        switch (call % 4) {
        case 0: result = chmod(path, 0600); break;
        case 1: result = utimensat(AT_FDCWD, path, NULL, 0); break;
        case 2: result = fchmod(descriptor, 0600); break;
        default:
            result = open(shifting, O_WRONLY | O_TRUNC);
            if (result >= 0) close(result);
            /* An open in the worktree is passed rather than served, so these do not count. */
            if (result >= 0) continue;
        }
        done += result >= 0;
        refused += result < 0 && errno == EACCES;
    }
    printf("%ld %ld\n", done, refused);
    return 0;
}
