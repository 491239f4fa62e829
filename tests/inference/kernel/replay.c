// Runs the steps that come on standard input, for builds of the kernel that Python cannot load.
// Each array gets an allocation of exactly its size, so that AddressSanitizer sees any access outside it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

int legato_levels(void), legato_panel(int);
void legato_run(int, const Step *), legato_help(int, const Step *);

enum { ARRAYS = 13, NEXT_STATE = 6, ARENA = 7 };
static int level;

static void *help(void *step) {
    legato_help(level, step);
    return 0;
}

int main(int count, char **arguments) {
    level = count > 1 ? atoi(arguments[1]) : 0;
    if (level >= legato_levels()) level = legato_levels() - 1;
    printf("%d %d\n", level, legato_panel(level));
    fflush(stdout);
    // Whether the step is urgent, and the size in bytes of the tasks and of each array after them.
    for (i64 head[1 + ARRAYS], *sizes = head + 1; fread(head, sizeof head, 1, stdin);) {
        void *a[ARRAYS];
        for (int n = 0; n < ARRAYS; n++)
            if (fread(a[n] = malloc((size_t)sizes[n] + !sizes[n]), 1, (size_t)sizes[n], stdin) != (size_t)sizes[n]) return 1;
        Step step = {a[0], sizes[0] / (i64)sizeof(Task), a[1], a[2], a[3], a[4], a[5], a[6], a[7], {a[8], a[9]}, a[10], a[11], a[12]};
        pthread_t helper;
        if (head[0] && pthread_create(&helper, 0, help, &step)) return 1;
        legato_run(level, &step);
        if (head[0]) pthread_join(helper, 0);
        for (int n = NEXT_STATE; n <= ARENA; n++) fwrite(a[n], 1, (size_t)sizes[n], stdout);
        fflush(stdout);
        for (int n = 0; n < ARRAYS; n++) free(a[n]);
    }
}
