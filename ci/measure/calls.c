/* calls PROCESSES FILE FLAGS: each of that many processes opens FILE 100,000 times. FLAGS is r or w. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int status, failed = count != 4;
    for (int process = 0; !failed && process < atoi(arguments[1]); process++) {
        if (fork()) continue;
        for (int call = 0; call < 100000; call++)
            if (close(open(arguments[2], arguments[3][0] == 'r' ? O_RDONLY : O_WRONLY | O_APPEND))) return 1;
        return 0;
    }
    while (wait(&status) > 0) failed |= status != 0;
    return failed;
}
