/* timed COMMAND...: runs it with its output discarded, and prints its nanoseconds and its peak memory in KiB.
 * An interpreter's own start of a process would be a large part of the shortest commands. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

extern char **environ;

int main(int count, char **arguments) {
    posix_spawn_file_actions_t actions;
    struct timespec start, end;
    struct rusage usage;
    pid_t child;
    int status;
    posix_spawn_file_actions_init(&actions);
    /* Not /dev/null: grep stops at the first match when it sees that. */
    posix_spawn_file_actions_addopen(&actions, 1, "/dev/zero", O_WRONLY, 0);
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (count < 2 || posix_spawn(&child, arguments[1], &actions, NULL, arguments + 1, environ)) return 127;
    wait4(child, &status, 0, &usage);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%lld %ld\n", (end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec, usage.ru_maxrss);
    return status != 0;
}
