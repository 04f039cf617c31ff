/* storm DIRECTORY: makes a million trapped calls here and 100,000 different writes in DIRECTORY, which must be refused.
 * Then it prints its parent's peak resident memory in KiB. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char text[4096];
    long peak;
    if (count != 2) return 2;
    for (int call = 0; call < 500000; call++)
        if (close(creat("storm", 0644)) || chmod("storm", 0600)) return 1;
    for (int call = 0; call < 100000; call++) {
        snprintf(text, sizeof text, "%s/refused-%d", arguments[1], call);
        if (creat(text, 0644) >= 0) return 1;
    }
    snprintf(text, sizeof text, "/proc/%d/status", getppid());
    for (FILE *status = fopen(text, "r"); status && fgets(text, sizeof text, status);)
        if (sscanf(text, "VmHWM: %ld", &peak) == 1) return printf("%ld\n", peak) < 0;
    return 1;
}
